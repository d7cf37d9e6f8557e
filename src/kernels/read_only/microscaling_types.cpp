// Decodes F4 codes and E8M0 scales that are stored as tensors of their own.

#include <bit>

#include "kernels/minifloat.h"
#include "kernels/read_only/codecs.h"

namespace weightcast::kernels {
namespace {

struct F4 {
  static constexpr std::size_t elements = 2;
  std::uint8_t codes;

  void decode(float* out) const {
    out[0] = e2m1_values[codes & 15];
    out[1] = e2m1_values[codes >> 4];
  }
};

struct E8M0 {
  static constexpr std::size_t elements = 1;
  std::uint8_t exponent;

  void decode(float* out) const {
    *out = exponent == 0 ? 0x1p-127F : power_of_two(exponent - 127);
    if (exponent == 0xFF) *out = std::bit_cast<float>(f32_nan);
  }
};

}  // namespace

std::map<DType, Codec> microscaling_codecs() {
  return {{DType::F4, decoder_of<F4>()}, {DType::F8_E8M0, decoder_of<E8M0>()}};
}

}  // namespace weightcast::kernels
