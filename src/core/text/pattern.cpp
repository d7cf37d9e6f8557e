#include "core/text/pattern.h"

#include <re2/re2.h>

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast {
namespace {

/// In newer releases this is Abseil's type, which may or may not be the standard one.
re2::StringPiece piece_of(std::string_view text) { return {text.data(), text.size()}; }

std::string expression_for(std::string_view glob) {
  std::string expression = "^";
  for (std::size_t i = 0; i < glob.size(); ++i) {
    const std::size_t close = glob[i] == '[' ? glob.find(']', i + 2) : std::string_view::npos;
    if (close != std::string_view::npos) {
      std::string set(glob.substr(i, close + 1 - i));
      if (set[1] == '!') set[1] = '^';
      expression += set;
      i = close;
    } else if (glob[i] == '*' || glob[i] == '?') {
      expression += glob[i] == '*' ? ".*" : ".";
    } else {
      expression += RE2::QuoteMeta(piece_of(glob.substr(i, 1)));
    }
  }
  return expression + "$";
}

}  // namespace

Pattern::Pattern(std::string_view expression) {
  RE2::Options options(RE2::Latin1);
  options.set_log_errors(false);
  options.set_dot_nl(true);
  compiled_ = std::make_shared<RE2>(piece_of(expression), options);
  if (!compiled_->ok()) {
    fail<UsageError>("{} is not a valid regular expression: {}", quote(expression),
                     printable(compiled_->error()));
  }
}

Pattern Pattern::glob(std::string_view glob) { return Pattern(expression_for(glob)); }

Pattern Pattern::any_glob(const std::vector<std::string>& globs) {
  std::string expression = R"(\b\B)";
  for (const std::string& glob : globs) expression += "|" + expression_for(glob);
  return Pattern(expression);
}

bool Pattern::found_in(std::string_view text) const {
  return RE2::PartialMatch(piece_of(text), *compiled_);
}

std::optional<std::vector<std::string_view>> Pattern::groups_in(std::string_view text) const {
  const int count = compiled_->NumberOfCapturingGroups() + 1;
  std::vector<re2::StringPiece> pieces(static_cast<std::size_t>(count));
  if (!compiled_->Match(piece_of(text), 0, text.size(), RE2::UNANCHORED, pieces.data(), count)) {
    return std::nullopt;
  }
  std::vector<std::string_view> groups;
  for (const re2::StringPiece piece : std::span(pieces).subspan(1)) {
    groups.emplace_back(piece.data(), piece.size());
  }
  return groups;
}

Globs::Globs(const std::vector<std::string>& globs) {
  for (const std::string& glob : globs) entries_.push_back({glob, Pattern::glob(glob)});
}

bool Globs::match(std::string_view name) {
  bool any = false;
  for (Entry& entry : entries_) {
    if (entry.pattern.found_in(name)) any = entry.used = true;
  }
  return any;
}

std::vector<std::string> Globs::unused() const {
  std::vector<std::string> texts;
  for (const Entry& entry : entries_) {
    if (!entry.used) texts.push_back(entry.text);
  }
  return texts;
}

}  // namespace weightcast
