// The conversions of minifloat.h, a vector at a time.

template <Minifloat Format>
HWY_INLINE Floats widen_lanes(Ints code) {
  using enum Minifloat::Specials;
  const Ints magnitude = code & all_bits(Format.sign() - 1);
  const Ints shifted = hn::ShiftLeft<Format.dropped_bits()>(magnitude);
  Ints bits = shifted;
  if constexpr (!Format.is_shortened_f32()) {
    const Floats subnormal = hn::ConvertTo(floats, magnitude) * all(Format.subnormal_step());
    bits = hn::IfThenElse(magnitude < all_bits(Format.smallest_normal()),
                          hn::BitCast(ints, subnormal), shifted + all_bits(Format.rebias()));
    if constexpr (Format.specials == ieee) {
      bits = hn::IfThenElse(magnitude < all_bits(Format.overflow()), bits,
                            shifted | all_bits(f32_infinity));
    } else {
      const Ints tested = Format.specials == nan_only ? magnitude : code;
      bits = hn::IfThenElse(tested == all_bits(Format.nan), all_bits(f32_nan), bits);
    }
  }
  const Ints sign = hn::ShiftLeft<32 - Format.bits>(code) & all_bits(f32_sign);
  return hn::BitCast(floats, bits | sign);
}

template <Minifloat Format>
HWY_INLINE Ints narrow_lanes(Floats values) {
  constexpr int dropped = Format.dropped_bits();
  const Ints bits = hn::BitCast(ints, values);
  const Ints magnitude = bits & all_bits(~f32_sign);
  const Ints to_even =
      all_bits((1U << (dropped - 1)) - 1) + (hn::ShiftRight<dropped>(magnitude) & all_bits(1));
  Ints code = hn::ShiftRight<dropped>(magnitude - all_bits(Format.rebias()) + to_even);
  if constexpr (!Format.is_shortened_f32()) {
    const Floats rounder = all(Format.subnormal_rounder());
    const Ints subnormal =
        hn::BitCast(ints, hn::BitCast(floats, magnitude) + rounder) - hn::BitCast(ints, rounder);
    code = hn::IfThenElse(magnitude < all_bits(Format.rebias() + (1U << 23)), subnormal,
                          hn::Min(code, all_bits(Format.overflow())));
  }
  code = hn::IfThenElse(magnitude > all_bits(f32_infinity), all_bits(Format.nan), code);
  const Ints sign = hn::ShiftRight<32 - Format.bits>(bits) & all_bits(Format.sign());
  return code | sign;
}

template <Minifloat Format>
struct Casts {
  static HWY_INLINE void decode_vector(const std::byte* in, float* out) {
    store_floats(widen_lanes<Format>(load_codes<Code<Format>>(in)), out);
  }

  static HWY_INLINE void encode_vector(const float* in, std::byte* out) {
    store_codes<Code<Format>>(narrow_lanes<Format>(load_floats(in)), out);
  }

  static void decode(const std::byte* in, float* out, std::size_t count) {
    in_steps<decode_vector, lanes, sizeof(Code<Format>), 1>(in, out, count);
  }

  static void encode(const float* in, std::byte* out, std::size_t count) {
    in_steps<encode_vector, lanes, 1, sizeof(Code<Format>)>(in, out, count);
  }
};
