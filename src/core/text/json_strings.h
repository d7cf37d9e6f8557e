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
  /// `field` is the nearest one around the value. With nothing returned, a field is removed, and an
  /// item of a list becomes empty so that the others keep their places.
  std::function<std::optional<std::string>(std::string_view field, const std::string& text)> value;
};

/// Nothing unless `text` is an object or a list, with or without Python's NaN and Infinity.
std::optional<std::string> edit_json_strings(std::string_view text, const JsonStringEdits& edits);

}  // namespace weightcast
