#pragma once

// Metadata types by name: "str", "bool", "u8" to "i64", "f32" and "f64", and "u8[]" for a list.

#include <optional>
#include <string>
#include <string_view>

#include "weightcast/metadata.h"

namespace weightcast {

std::string type_name(const Value& value);

bool is_type_name(std::string_view name);

/// The reverse of `to_text`. Nothing if the text is not a value of that type.
std::optional<Value> parse_value(std::string_view type, std::string_view text);

}  // namespace weightcast
