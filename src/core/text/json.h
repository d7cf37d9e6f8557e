#pragma once

// Parsing untrusted JSON within limits, and writing JSON.

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "core/limits.h"

namespace weightcast {

using Json = nlohmann::json;

/// Parses JSON from a stranger: repeated keys and deep nesting throw `FormatError`, like bad
/// syntax.
Json parse_json(std::string_view text, std::uint64_t most_values = limits::json_values);

/// Like `parse_json`, for files that Python wrote: NaN and Infinity read as null, and of repeated
/// keys the last one wins.
Json parse_python_json(std::string_view text);

/// Like `parse_python_json`, but returns null instead of throwing. For optional text.
Json json_or_null(std::string_view text);

/// Null if the text is not JSON. Past the limits it throws, so that nothing is lost in silence.
Json json_if_valid(std::string_view text);

/// `Json` sorts an object's keys. This gives the keys of one top-level field in the text's order.
std::vector<std::string> keys_in_order(std::string_view text, std::string_view field);

/// The value under `key`; null if there is none, or if `object` is not an object.
const Json& field_of(const Json& object, std::string_view key);

/// Null for empty text.
inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

/// The indentation of the documents that `--json` prints.
inline constexpr int report_indent = 2;

/// Compact unless `indent` is given. Bytes that are not UTF-8 become U+FFFD.
std::string dump_json(const Json& json, int indent = -1);

}  // namespace weightcast
