#pragma once

// Direct blocks involve no search, and their bytes are ggml's. That fixes every detail here: codes
// come from the scale before it is rounded to F16, and of equal extremes the first one counts.

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <span>

#include "kernels/blocks.h"

namespace weightcast::kernels::plain {

using Weights = std::span<const float>;

/// The first weight of the largest magnitude, with its sign.
inline float extreme_of(Weights weights) {
  return std::ranges::max(weights, {}, [](float weight) { return std::abs(weight); });
}

template <typename Block>
void encode_block(Weights weights, Block& block) {
  constexpr bool is_q8 = std::same_as<Block, Q8_0>;
  float low = 0;
  float scale = 0;
  if constexpr (Block::has_offset) {
    low = std::ranges::min(weights);
    scale = (std::ranges::max(weights) - low) / Block::top_code;
    block.m = Half(low);
  } else {
    scale = is_q8 ? std::abs(extreme_of(weights)) / 127 : extreme_of(weights) / -Block::zero_code;
  }
  block.d = Half(scale);

  const float inverse = scale == 0 ? 0 : 1 / scale;
  std::array<std::uint8_t, Block::elements> codes{};
  for (std::size_t i = 0; i < Block::elements; ++i) {
    // A scale too small to invert is stored as 0, and ggml stores zero bits for its codes.
    float code = is_q8 ? Block::zero_code : 0;
    if (!std::isinf(inverse)) {
      const float steps = (weights[i] - low) * inverse;
      code = is_q8 ? std::round(steps) + Block::zero_code : steps + (Block::zero_code + 0.5F);
    }
    codes[i] = static_cast<std::uint8_t>(std::min(code, Block::top_code));
  }
  put_codes(block, codes.data());
}

}  // namespace weightcast::kernels::plain
