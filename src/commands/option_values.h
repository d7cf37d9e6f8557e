#pragma once

// Parsers for the values of options: numbers, sizes, shapes, rules and pairs. All but
// `parse_number` throw `UsageError`, naming the option.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "weightcast/convert.h"

namespace weightcast::commands {

std::optional<double> parse_number(std::string_view text);

/// "5GB", "8 gib", "7.5G" or "1000". Units without an "i" are decimal, as on the Hugging Face Hub.
std::uint64_t parse_size(std::string_view option, std::string_view text);

/// Sizes such as "1x3x224x224" or "1,128"; "scalar" has none.
Shape parse_shape(std::string_view option, std::string_view text);

/// The two sides of the first "=". `usage` is what an error says was expected.
std::pair<std::string, std::string> parse_pair(std::string_view usage, std::string_view text);

/// REGEX=TYPE, cut at the last "=", since a pattern may have its own.
std::pair<std::string, std::string> parse_rule(std::string_view usage, std::string_view text);

/// The key and the value of metadata, from the two sides of KEY=TEXT or KEY:TYPE=VALUE.
std::pair<std::string, Value> parse_set(const std::string& left, const std::string& value);

}  // namespace weightcast::commands
