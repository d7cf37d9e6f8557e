#include "core/text/json_strings.h"

#include <utility>
#include <vector>

#include "core/text/json.h"
#include "core/text/json_text.h"

namespace weightcast {
namespace {

bool is_json_container(std::string_view text) {
  constexpr std::string_view blanks_and_byte_order_mark = " \t\r\n\xEF\xBB\xBF";
  const std::size_t first = text.find_first_not_of(blanks_and_byte_order_mark);
  if (first == std::string_view::npos || (text[first] != '{' && text[first] != '[')) return false;
  const std::optional<std::string> finite = without_non_finite(text);
  return Json::accept(finite ? std::string_view(*finite) : text);
}

/// Copies valid JSON in one pass, and edits its strings on the way.
class JsonStringEditor {
 public:
  explicit JsonStringEditor(const JsonStringEdits& edits) : edits_(edits) {}

  /// Nothing if the text is nested too deep.
  std::optional<std::string> run(std::string_view text) {
    for (std::size_t at = 0; at < text.size(); ++at) {
      if (levels_.size() > limits::json_depth) return std::nullopt;
      if (text[at] != '"') {
        add_character(text[at]);
        continue;
      }
      const std::size_t start = at;
      for (++at; text[at] != '"'; ++at) {
        if (text[at] == '\\') ++at;
      }
      add_string(text.substr(start, at + 1 - start));
    }
    return std::move(out_);
  }

 private:
  struct Level {
    bool is_object = false;
    bool expects_name = false;
    bool is_inside_skipped = false;
    bool skips_value = false;
    /// Where in the output the current field starts, with the comma before it if there is one.
    std::size_t field_start = 0;
    /// Whether every field so far was removed, so that the next comma must be dropped.
    bool is_empty = false;
    /// The index of the innermost object's level, whose field names the values at this one.
    std::size_t owner = 0;
    std::string field{};
  };

  void add_character(char c) {
    if (c == '{' || c == '[') {
      const bool is_object = c == '{';
      const bool skips = levels_.back().skips_value;
      levels_.push_back({is_object, is_object, skips, skips, out_.size() + 1, false,
                         is_object ? levels_.size() : levels_.back().owner});
    } else if (c == '}' || c == ']') {
      levels_.pop_back();
    } else if (c == ',') {
      Level& level = levels_.back();
      level.expects_name = level.is_object;
      level.field_start = out_.size();
      if (std::exchange(level.is_empty, false)) return;
    }
    out_ += c;
  }

  void add_string(std::string_view literal) {
    Level& level = levels_.back();
    const bool is_name = std::exchange(level.expects_name, false);
    if (is_name ? level.is_inside_skipped : level.skips_value) {
      out_ += literal;
      return;
    }
    const std::string text = literal.find('\\') == std::string_view::npos
                                 ? std::string(literal.substr(1, literal.size() - 2))
                                 : Json::parse(literal).get<std::string>();
    if (is_name) {
      level.field = text;
      level.skips_value = edits_.skips(text);
    }
    const std::optional<std::string> edited =
        is_name ? edits_.name(text) : edits_.value(levels_[level.owner].field, text);
    if (edited == text) {
      out_ += literal;
    } else if (edited || !level.is_object) {
      out_ += dump_json(edited.value_or(""));
    } else {
      level.is_empty = out_[level.field_start] != ',';
      out_.resize(level.field_start);
    }
  }

  const JsonStringEdits& edits_;
  std::vector<Level> levels_{Level()};
  std::string out_;
};

}  // namespace

std::optional<std::string> edit_json_strings(std::string_view text, const JsonStringEdits& edits) {
  return is_json_container(text) ? JsonStringEditor(edits).run(text) : std::nullopt;
}

}  // namespace weightcast
