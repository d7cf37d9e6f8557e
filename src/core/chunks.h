#pragma once

// Cutting a tensor into the ranges in which it is read.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/sizes.h"
#include "weightcast/tensor.h"

namespace weightcast {

/// Every type's block length divides this, so ranges cut at its multiples suit any type.
inline constexpr std::uint64_t common_block = 256;

/// Large enough to amortise a system call, small enough to stay in the second-level cache.
inline constexpr std::uint64_t default_chunk = std::uint64_t{1} << 17;

/// Cuts `elements` into consecutive ranges of `length`; the last may be shorter.
inline std::vector<Range> cut(std::uint64_t elements, std::uint64_t length) {
  std::vector<Range> ranges;
  for (std::uint64_t first = 0; first < elements; first += length) {
    ranges.push_back({first, std::min(length, elements - first)});
  }
  return ranges;
}

inline std::uint64_t chunk_length(const Tensor& tensor) {
  return round_up(std::max(default_chunk, tensor.source().grain()), common_block);
}

/// The ranges in which a tensor is best read. They do not depend on the thread count.
inline std::vector<Range> chunks_of(const Tensor& tensor) {
  return cut(tensor.elements(), chunk_length(tensor));
}

}  // namespace weightcast
