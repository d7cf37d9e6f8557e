#pragma once

// Stochastic rounding: a value goes to one of its two neighbours, with the odds that make it right
// on average. The draws are hashes, so threads and instruction sets leave no trace in the result.

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include "weightcast/dtype.h"

namespace weightcast::kernels {

/// Pseudo-random bits for one element. The hash includes the value, so that different tensors and
/// successive merges get different draws.
inline std::uint32_t draw_bits(std::uint64_t element, float value) {
  std::uint32_t bits =
      static_cast<std::uint32_t>(element) * 0x9E3779B9U + std::bit_cast<std::uint32_t>(value);
  bits = (bits ^ (bits >> 16)) * 0x85EBCA6BU;
  bits = (bits ^ (bits >> 13)) * 0xC2B2AE35U;
  return bits ^ (bits >> 16);
}

/// `draw_bits` as a number in [0, 1).
inline float draw(std::uint64_t element, float value) {
  return static_cast<float>(draw_bits(element, value) >> 8) * 0x1p-24F;
}

/// Moves by `distance` along levels that are numbered from 0 to `top`, as far as there are any.
/// `chance` is a draw, which decides the last step.
template <typename LevelOf>
int moved_rank(int rank, int top, float distance, float chance, const LevelOf& level_of) {
  const int direction = distance < 0 ? -1 : 1;
  const int end = distance < 0 ? 0 : top;
  // A level at either end loses all outward changes, so the inward ones count twice.
  float left = std::abs(distance) * (rank == 0 || rank == top ? 2.0F : 1.0F);
  for (; rank != end; rank += direction) {
    const float gap = std::abs(level_of(rank + direction) - level_of(rank));
    if (left <= chance * gap) break;
    left -= gap;
  }
  return rank;
}

/// Rounds each value to one that `dtype`, a float narrower than F32, holds exactly. Values out of
/// its range stay as they are. `first` is the index of the first value in its tensor.
void round_unbiased(DType dtype, std::uint64_t first, std::span<float> values);

/// Adds finite `changes` to the weights in `blocks` by moving codes. The scales stay as they are.
void add_unbiased(DType dtype, std::uint64_t first, std::span<const float> changes,
                  std::byte* blocks);

}  // namespace weightcast::kernels
