#pragma once

// Checks the size and depth of an IR's XML before it is parsed.

#include <string>

#include "core/byte_source.h"

namespace weightcast::openvino {

inline constexpr unsigned deepest_element = 128;

/// The text of an IR. Throws `FormatError` if it is past the limits, which the XML library would
/// show only after building a tree many times its size.
std::string surveyed_xml(const ByteSource& bytes);

}  // namespace weightcast::openvino
