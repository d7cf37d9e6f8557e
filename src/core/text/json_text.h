#pragma once

// Checking and editing JSON as text, without parsing it into values.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/limits.h"

namespace weightcast {

/// Throws `FormatError` for text that is too long, too deep or has too many values. It allocates
/// nothing, where the values would take up to fifty times the text.
void check_json_limits(std::string_view text, std::uint64_t most_values = limits::json_values);

/// The text with null in place of Python's NaN and Infinity; nothing if it has neither.
std::optional<std::string> without_non_finite(std::string_view text);

/// For a config that is parsed, edited and written again: the first disguises Python's NaN and
/// Infinity as strings, and the second brings them back.
std::string with_non_finite_disguised(std::string_view text);
std::string with_non_finite_revealed(std::string text);

/// Cuts a field out of the top-level object of valid JSON, and leaves all else as it was written.
void erase_field(std::string& text, std::string_view key);

}  // namespace weightcast
