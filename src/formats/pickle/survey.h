#pragma once

// Checks a large pickle against the limits before memory is spent on parsing it.

#include <cstdint>

#include "core/byte_source.h"

namespace weightcast::pickle {

/// Longer strings stay in the file.
inline constexpr std::uint64_t longest_inline_string = 256;

/// Steps through a pickle without building anything, and throws `FormatError` if it is past the
/// limits.
void survey(const ByteSource& source, std::uint64_t offset);

}  // namespace weightcast::pickle
