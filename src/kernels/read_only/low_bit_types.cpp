// Members are in file order.

#include <bit>

#include "kernels/blocks.h"
#include "kernels/read_only/codecs.h"

namespace weightcast::kernels {
namespace {

/// Codes that pick from a short table, under one scale.
template <std::size_t Count, int Width, std::size_t Stride>
void put_levels(const BitPlane<Count, 0, Width, Stride>& plane,
                const std::array<float, std::size_t{1} << Width>& levels, float scale, float* out) {
  std::array<std::uint8_t, Count> codes{};
  plane.get(codes.data());
  for (const std::uint8_t code : codes) *out++ = scale * levels[code];
}

constexpr std::array<float, 4> two_bit_levels{-1, 0, 1, 2};

/// ggml doubles E2M1's values to keep them whole, halves the scale to match, and has no -0.
constexpr std::array<float, 16> doubled_e2m1{0, 1,  2,  3,  4,  6,  8,  12,
                                             0, -1, -2, -3, -4, -6, -8, -12};

struct TQ1_0 {
  static constexpr std::size_t elements = 256;
  std::array<std::uint8_t, 32> first;
  std::array<std::uint8_t, 16> second;
  std::array<std::uint8_t, 4> last;
  Half d;

  void decode(float* out) const {
    // A byte is a base-3 fraction of 256: tripling it brings the next digit to the top.
    const auto put_digits = [&](std::span<const std::uint8_t> bytes, int digits) {
      for (unsigned power = 1; digits-- > 0; power *= 3) {
        for (const std::uint8_t byte : bytes) {
          *out++ = d.value() * two_bit_levels[(((byte * power) & 0xFF) * 3) >> 8];
        }
      }
    };
    put_digits(first, 5);
    put_digits(second, 5);
    put_digits(last, 4);
  }
};

struct TQ2_0 {
  static constexpr std::size_t elements = 256;
  BitPlane<256, 0, 2, 32> codes;
  Half d;

  void decode(float* out) const { put_levels(codes, two_bit_levels, d.value(), out); }
};

struct Q1_0 {
  static constexpr std::size_t elements = 128;
  Half d;
  BitPlane<128, 0, 1, 1> codes;

  void decode(float* out) const { put_levels(codes, {-1, 1}, d.value(), out); }
};

struct Q2_0 {
  static constexpr std::size_t elements = 64;
  Half d;
  BitPlane<64, 0, 2, 1> codes;

  void decode(float* out) const { put_levels(codes, two_bit_levels, d.value(), out); }
};

struct MXFP4 {
  static constexpr std::size_t elements = 32;
  std::uint8_t exponent;
  BitPlane<32, 0, 4, 16> codes;

  void decode(float* out) const {
    const float half_scale =
        exponent < 2 ? 0x1p-128F * static_cast<float>(exponent + 1) : power_of_two(exponent - 128);
    put_levels(codes, doubled_e2m1, half_scale, out);
  }
};

struct NVFP4 {
  static constexpr std::size_t elements = 64;
  std::array<std::uint8_t, 4> scales;  // E4M3 without a sign.
  std::array<BitPlane<16, 0, 4, 8>, 4> codes;

  void decode(float* out) const {
    for (std::size_t j = 0; j < scales.size(); ++j) {
      // As in ggml, the code of NaN reads as 0, but as the next number if the unused top bit is
      // set.
      const std::uint8_t code = scales[j] & 0x7F;
      const float scale = code != e4m3.nan ? widen<e4m3>(code) : code == scales[j] ? 0 : 480;
      put_levels(codes[j], doubled_e2m1, scale / 2, out + 16 * j);
    }
  }
};

struct F4 {
  static constexpr std::size_t elements = 2;
  BitPlane<2, 0, 4, 1> codes;

  void decode(float* out) const { put_levels(codes, e2m1_values, 1, out); }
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

std::map<DType, Codec> low_bit_codecs() {
  return {
      {DType::TQ1_0, decoder_of<TQ1_0>()}, {DType::TQ2_0, decoder_of<TQ2_0>()},
      {DType::Q1_0, decoder_of<Q1_0>()},   {DType::Q2_0, decoder_of<Q2_0>()},
      {DType::MXFP4, decoder_of<MXFP4>()}, {DType::NVFP4, decoder_of<NVFP4>()},
      {DType::F4, decoder_of<F4>()},       {DType::F8_E8M0, decoder_of<E8M0>()},
  };
}

}  // namespace weightcast::kernels
