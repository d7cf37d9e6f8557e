#pragma once

// Changing the strings of a JSON text, while all else stays as it was written.

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace weightcast {

struct JsonStringEdits {
  /// Whether a field, with all that it holds, is left alone.
  std::function<bool(std::string_view field)> skips;
  std::function<std::string(const std::string& field)> name;
  /// Gives a string's new value; `field` is the innermost field around it. If this returns nothing,
  /// a field is removed, and an item of a list becomes empty so that the others keep their places.
  std::function<std::optional<std::string>(std::string_view field, const std::string& text)> value;
};

/// The edited text; nothing if `text` is nested too deep, or is not a JSON object or list. Python's
/// NaN and Infinity are allowed.
std::optional<std::string> edit_json_strings(std::string_view text, const JsonStringEdits& edits);

}  // namespace weightcast
