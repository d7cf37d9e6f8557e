#pragma once

// Arithmetic on sizes that come from a file, and so may be anything.

#include <cstdint>
#include <span>

#include "weightcast/dtype.h"

namespace weightcast {

/// Far above any model, and far enough below 2^64 that offsets built on it cannot wrap around.
inline constexpr std::uint64_t max_size = std::uint64_t{1} << 56;

/// The most dimensions that a tensor read from a file may have; NumPy and PyTorch stop here too.
inline constexpr std::size_t max_rank = 64;

/// These throw `FormatError` when the result passes `max_size`.
std::uint64_t checked_add(std::uint64_t a, std::uint64_t b);
std::uint64_t checked_multiply(std::uint64_t a, std::uint64_t b);

/// The number of elements; throws `FormatError` if no tensor of this type can have this shape.
std::uint64_t checked_elements(DType dtype, std::span<const std::uint64_t> shape);

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace weightcast
