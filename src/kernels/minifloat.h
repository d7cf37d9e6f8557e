#pragma once

// Floating-point formats narrower than F32, as data, and their conversion one value at a time.
// Highway's own F16 conversion is no use here: without F16C it truncates and loses infinities.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <type_traits>

namespace weightcast::kernels {

inline constexpr std::uint32_t f32_sign = 0x80000000;
inline constexpr std::uint32_t f32_infinity = 0x7F800000;
inline constexpr std::uint32_t f32_nan = 0x7FC00000;

constexpr float power_of_two(int exponent) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(exponent + 127) << 23);
}

struct Minifloat {
  enum class Specials : std::uint8_t {
    ieee,         ///< The top exponent holds infinities and NaNs.
    nan_only,     ///< All ones is NaN; there is no infinity.
    nan_at_zero,  ///< What would be -0 is NaN; there is no infinity.
  };

  int bits;
  int mantissa_bits;
  int bias;
  Specials specials;
  std::uint32_t nan;  ///< The code written for NaN, as PyTorch writes it.

  constexpr std::uint32_t sign() const { return 1U << (bits - 1); }
  constexpr std::uint32_t smallest_normal() const { return 1U << mantissa_bits; }
  /// The code after the largest finite one.
  constexpr std::uint32_t overflow() const {
    return specials == Specials::ieee ? sign() - smallest_normal() : nan;
  }
  constexpr int dropped_bits() const { return 23 - mantissa_bits; }
  /// What separates this format's exponent field from F32's, in F32's position.
  constexpr std::uint32_t rebias() const { return static_cast<std::uint32_t>(127 - bias) << 23; }
  /// Whether it has F32's exponent, so that subnormals need no case of their own.
  constexpr bool is_shortened_f32() const { return bias == 127; }
  constexpr float subnormal_step() const { return power_of_two(1 - bias - mantissa_bits); }
  /// Adding this leaves a subnormal's code, correctly rounded, in the low bits of the sum.
  constexpr float subnormal_rounder() const { return power_of_two(24 - bias - mantissa_bits); }
};

inline constexpr Minifloat f16{16, 10, 15, Minifloat::Specials::ieee, 0x7E00};
inline constexpr Minifloat bf16{16, 7, 127, Minifloat::Specials::ieee, 0x7FC0};
inline constexpr Minifloat e4m3{8, 3, 7, Minifloat::Specials::nan_only, 0x7F};
inline constexpr Minifloat e5m2{8, 2, 15, Minifloat::Specials::ieee, 0x7F};
inline constexpr Minifloat e4m3fnuz{8, 3, 8, Minifloat::Specials::nan_at_zero, 0x80};
inline constexpr Minifloat e5m2fnuz{8, 2, 16, Minifloat::Specials::nan_at_zero, 0x80};

template <Minifloat Format>
using Code = std::conditional_t<Format.bits == 16, std::uint16_t, std::uint8_t>;

template <Minifloat Format>
float widen(Code<Format> code) {
  using enum Minifloat::Specials;
  const std::uint32_t magnitude = code & (Format.sign() - 1);
  const std::uint32_t shifted = magnitude << Format.dropped_bits();
  std::uint32_t bits = shifted + Format.rebias();
  if constexpr (!Format.is_shortened_f32()) {
    if (magnitude < Format.smallest_normal()) {
      bits = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * Format.subnormal_step());
    }
  }
  if (Format.specials == ieee && magnitude >= Format.overflow()) bits = shifted | f32_infinity;
  if (Format.specials == nan_only && magnitude == Format.nan) bits = f32_nan;
  if (Format.specials == nan_at_zero && code == Format.nan) bits = f32_nan;
  return std::bit_cast<float>(bits | ((code & Format.sign()) << (32 - Format.bits)));
}

/// Rounds to nearest even.
template <Minifloat Format>
Code<Format> narrow(float value) {
  static_assert(Format.specials != Minifloat::Specials::nan_at_zero);
  constexpr int dropped = Format.dropped_bits();
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & ~f32_sign;
  const std::uint32_t to_even = (1U << (dropped - 1)) - 1 + ((magnitude >> dropped) & 1);
  std::uint32_t code =
      std::min((magnitude - Format.rebias() + to_even) >> dropped, Format.overflow());
  if constexpr (!Format.is_shortened_f32()) {
    if (magnitude < Format.rebias() + (1U << 23)) {
      constexpr float rounder = Format.subnormal_rounder();
      code = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + rounder) -
             std::bit_cast<std::uint32_t>(rounder);
    }
  }
  if (magnitude > f32_infinity) code = Format.nan;
  return static_cast<Code<Format>>(code | ((bits & f32_sign) >> (32 - Format.bits)));
}

}  // namespace weightcast::kernels
