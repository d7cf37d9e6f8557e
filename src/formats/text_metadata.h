#pragma once

// Stores typed metadata in formats that hold only UTF-8 text.

#include <string>
#include <string_view>

#include "weightcast/metadata.h"
#include "weightcast/notes.h"

namespace weightcast {

bool is_all_utf8(std::string_view key, const Value& value);

/// A JSON object of strings, for formats whose metadata has no types. Adds notes on what changes.
std::string metadata_as_json(const Metadata& metadata, Notes& notes);

/// The reverse of `metadata_as_json`. Text that is not a JSON object gives no metadata.
Metadata metadata_from_json(std::string_view text);

}  // namespace weightcast
