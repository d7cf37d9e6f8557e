#include "core/text/json_text.h"

#include <array>

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast {
namespace {

constexpr std::string_view white_space = " \t\r\n";

/// Calls `visit` with the position of each character outside strings, and of each opening quote.
template <typename Visit>
void outside_strings(std::string_view text, const Visit& visit) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    visit(at);
    if (text[at] != '"') continue;
    for (++at; at < text.size() && text[at] != '"'; ++at) {
      if (text[at] == '\\') ++at;
    }
  }
}

bool opens(char c) { return c == '{' || c == '['; }
bool closes(char c) { return c == '}' || c == ']'; }

constexpr std::array<std::string_view, 3> non_finite_words{"NaN", "Infinity", "-Infinity"};

std::string disguise_of(std::string_view word) { return fmt::format(R"("\u0000{}")", word); }

/// Replaces each NaN and Infinity outside strings with `spell(word)`; nothing if there is none.
template <typename Spell>
std::optional<std::string> replace_non_finite(std::string_view text, const Spell& spell) {
  std::string result;
  std::size_t copied = 0;
  outside_strings(text, [&](std::size_t at) {
    for (const std::string_view word : non_finite_words) {
      if (text[at] != word.front() || at < copied || !text.substr(at).starts_with(word)) continue;
      result.append(text.substr(copied, at - copied)).append(spell(word));
      copied = at + word.size();
    }
  });
  if (copied == 0) return std::nullopt;
  return result.append(text.substr(copied));
}

}  // namespace

void check_json_limits(std::string_view text, std::uint64_t most_values) {
  if (text.size() > limits::text_bytes) {
    fail<FormatError>("impossible size: JSON of over {} bytes", with_commas(limits::text_bytes));
  }
  std::size_t depth = 0;
  std::size_t values = 0;
  outside_strings(text, [&](std::size_t at) {
    const char c = text[at];
    if (closes(c) && depth > 0) --depth;
    if (opens(c) && ++depth > limits::json_depth) {
      fail<FormatError>("JSON nested over {} deep", limits::json_depth);
    }
    if ((opens(c) || c == ',') && ++values > most_values) {
      fail<FormatError>("impossible size: JSON of over {} values", with_commas(most_values));
    }
  });
}

std::optional<std::string> without_non_finite(std::string_view text) {
  return replace_non_finite(text, [](std::string_view /*word*/) { return "null"; });
}

std::string with_non_finite_disguised(std::string_view text) {
  return replace_non_finite(text, disguise_of).value_or(std::string(text));
}

std::string with_non_finite_revealed(std::string text) {
  for (const std::string_view word : non_finite_words) {
    const std::string disguise = disguise_of(word);
    std::string revealed;
    std::size_t from = 0;
    for (std::size_t at = 0; (at = text.find(disguise, from)) != std::string::npos;) {
      revealed.append(text, from, at - from).append(word);
      from = at + disguise.size();
    }
    text = revealed.append(text, from);
  }
  return text;
}

void erase_field(std::string& text, std::string_view key) {
  const std::string quoted = fmt::format("\"{}\"", key);
  // The brace or comma before the field, and the one after it.
  std::size_t before = 0;
  std::size_t after = 0;
  std::size_t depth = 0;
  outside_strings(text, [&](std::size_t at) {
    const char c = text[at];
    if (after > 0) return;
    if (opens(c) && depth++ == 0) before = at;
    if (depth == 1 && (c == ',' || closes(c))) {
      const std::size_t name = text.find_first_not_of(white_space, before + 1);
      (text.compare(name, quoted.size(), quoted) == 0 ? after : before) = at;
    }
    if (closes(c)) --depth;
  });
  if (after == 0) return;
  if (text[after] == ',') {
    text.erase(before + 1, after - before);
  } else {
    const std::size_t start = text[before] == ',' ? before : before + 1;
    text.erase(start, text.find_last_not_of(white_space, after - 1) + 1 - start);
  }
}

}  // namespace weightcast
