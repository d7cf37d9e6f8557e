#pragma once

// Types that weightcast decodes but does not write. But for those of low_bit_blocks.h, they have
// plain kernels only, which every instruction set shares.

#include <array>
#include <map>
#include <span>

#include "kernels/kernels.h"

namespace weightcast::kernels {

/// The values of the four-bit float E2M1, by code.
inline constexpr std::array<float, 16> e2m1_values{0,     0.5F,  1,  1.5F,  2,  3,  4,  6,
                                                   -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};

/// The IQ types below four bits, whose codes are entries of a code book.
std::map<DType, Codec> codebook_codecs();

/// The codes and the scales of microscaling, as tensors of their own.
std::map<DType, Codec> microscaling_codecs();

/// The codec of a `Block` that has `elements` and can `decode` itself.
template <typename Block>
Codec decoder_of() {
  static_assert(alignof(Block) == 1);
  return {[](const std::byte* in, float* out, std::size_t count) {
    for (const Block& block :
         std::span(reinterpret_cast<const Block*>(in), count / Block::elements)) {
      block.decode(out);
      out += Block::elements;
    }
  }};
}

}  // namespace weightcast::kernels
