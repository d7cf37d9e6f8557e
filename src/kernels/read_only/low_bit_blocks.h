#pragma once

// Blocks that weightcast only decodes, and in which a weight is its group's scale times one of a
// few small integers. Members are in file order.

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/blocks.h"

namespace weightcast::kernels {

using Levels = std::array<std::int8_t, 16>;

inline constexpr Levels two_bit_levels{-1, 0, 1, 2};
inline constexpr Levels sign_levels{-1, 1};
/// ggml doubles E2M1's values to keep them whole, halves the scale to match, and has no -0.
inline constexpr Levels doubled_e2m1{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

template <std::size_t Elements, std::size_t Group, Levels Table>
struct LowBitShape {
  static constexpr std::size_t elements = Elements;
  static constexpr std::size_t group = Group;
  static constexpr Levels levels = Table;
};

struct TQ1_0 : LowBitShape<256, 256, two_bit_levels> {
  std::array<std::uint8_t, 32> first;
  std::array<std::uint8_t, 16> second;
  std::array<std::uint8_t, 4> last;
  Half d;

  float scale(std::size_t /*group*/) const { return d.value(); }

  void get_codes(std::uint8_t* __restrict codes) const {
    // A byte is a base-3 fraction of 256: tripling it brings the next digit to the top.
    const auto put_digits = [&](const auto& bytes, int digits) {
      for (std::uint8_t power = 1; digits-- > 0; power *= 3, codes += bytes.size()) {
        // Unrolled, this would no longer be turned into vector code.
#pragma GCC unroll 1
        for (std::size_t i = 0; i < bytes.size(); ++i) {
          const auto fraction = static_cast<std::uint8_t>(bytes[i] * power);
          codes[i] = static_cast<std::uint8_t>((fraction * 3) >> 8);
        }
      }
    };
    put_digits(first, 5);
    put_digits(second, 5);
    put_digits(last, 4);
  }
};

struct TQ2_0 : LowBitShape<256, 256, two_bit_levels> {
  BitPlane<256, 0, 2, 32> low;
  Half d;

  float scale(std::size_t /*group*/) const { return d.value(); }
};

struct Q1_0 : LowBitShape<128, 128, sign_levels> {
  Half d;
  BitPlane<128, 0, 1, 1> low;

  float scale(std::size_t /*group*/) const { return d.value(); }
};

struct Q2_0 : LowBitShape<64, 64, two_bit_levels> {
  Half d;
  BitPlane<64, 0, 2, 1> low;

  float scale(std::size_t /*group*/) const { return d.value(); }
};

/// Eight bytes at once.
inline void split_nibbles(const std::uint8_t* bytes, std::uint8_t* lows, std::uint8_t* highs) {
  constexpr std::uint64_t low_nibbles = 0x0F0F0F0F0F0F0F0F;
  const auto eight = load<std::uint64_t>(bytes);
  store(eight & low_nibbles, lows);
  store((eight >> 4) & low_nibbles, highs);
}

struct MXFP4 : LowBitShape<32, 32, doubled_e2m1> {
  std::uint8_t exponent;
  std::array<std::uint8_t, 16> nibbles;

  float scale(std::size_t /*group*/) const {
    return exponent < 2 ? 0x1p-128F * static_cast<float>(exponent + 1)
                        : power_of_two(exponent - 128);
  }

  void get_codes(std::uint8_t* codes) const {
    for (const std::size_t i : {0, 8}) split_nibbles(&nibbles[i], codes + i, codes + 16 + i);
  }
};

struct NVFP4 : LowBitShape<64, 16, doubled_e2m1> {
  std::array<std::uint8_t, 4> scales;  // E4M3 without a sign.
  std::array<std::uint8_t, 32> nibbles;

  float scale(std::size_t j) const {
    // As in ggml, the code of NaN reads as 0, but as the next number if the unused top bit is set.
    const std::uint8_t code = scales[j] & 0x7F;
    return (code != e4m3.nan ? widen<e4m3>(code) : code == scales[j] ? 0 : 480) / 2;
  }

  void get_codes(std::uint8_t* codes) const {
    for (std::size_t i = 0; i < elements; i += group) {
      split_nibbles(&nibbles[i / 2], codes + i, codes + i + 8);
    }
  }
};

static_assert(sizeof(TQ1_0) == 54 && sizeof(TQ2_0) == 66 && sizeof(Q1_0) == 18 &&
              sizeof(Q2_0) == 18 && sizeof(MXFP4) == 17 && sizeof(NVFP4) == 36);

}  // namespace weightcast::kernels
