// The vector types, and small operations on them.

namespace hn = hwy::HWY_NAMESPACE;

// No wider than the smallest group, so that a vector never straddles two.
using FloatTag = hn::CappedTag<float, 16>;
constexpr FloatTag floats;
constexpr hn::RebindToSigned<FloatTag> ints;
constexpr hn::RebindToUnsigned<FloatTag> words;
constexpr std::size_t lanes = hn::MaxLanes(floats);

using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<decltype(ints)>;

HWY_INLINE Floats all(float value) { return hn::Set(floats, value); }
HWY_INLINE Ints all_bits(std::uint32_t bits) {
  return hn::Set(ints, static_cast<std::int32_t>(bits));
}
HWY_INLINE Floats load_floats(const float* from) { return hn::LoadU(floats, from); }
HWY_INLINE void store_floats(Floats values, float* to) { hn::StoreU(values, floats, to); }

/// Loads 8-bit or 16-bit codes, one to a lane.
template <typename Narrow>
HWY_INLINE Ints load_codes(const void* from) {
  const hn::Rebind<Narrow, FloatTag> narrow_tag;
  const hn::Repartition<std::uint8_t, decltype(narrow_tag)> bytes;
  const auto loaded = hn::LoadU(bytes, static_cast<const std::uint8_t*>(from));
  return hn::PromoteTo(ints, hn::BitCast(narrow_tag, loaded));
}

/// Stores the low 8 or 16 bits of each lane.
template <typename Narrow>
HWY_INLINE void store_codes(Ints codes, void* to) {
  const hn::Rebind<Narrow, FloatTag> narrow_tag;
  const hn::Repartition<std::uint8_t, decltype(narrow_tag)> bytes;
  const auto narrowed = hn::TruncateTo(narrow_tag, hn::BitCast(words, codes));
  hn::StoreU(hn::BitCast(bytes, narrowed), bytes, static_cast<std::uint8_t*>(to));
}

/// Stores whole numbers as bytes, with `zero_code` added. Adding 2^23 leaves a float's integer part
/// in its low bits, which is cheaper than a conversion that guards against overflow.
HWY_INLINE void store_steps(Floats steps, float zero_code, std::uint8_t* to) {
  store_codes<std::uint8_t>(hn::BitCast(ints, steps + all(0x1p23F + zero_code)), to);
}

/// Runs `Convert`, which takes exactly `Step` units, over any number of them: what is left at the
/// end goes through padded copies. A unit is `InSize` items of the input and `OutSize` of the
/// output.
template <auto Convert, std::size_t Step, std::size_t InSize, std::size_t OutSize, typename In,
          typename Out>
HWY_INLINE void in_steps(const In* in, Out* out, std::size_t units) {
  std::size_t done = 0;
  for (; done + Step <= units; done += Step) Convert(in + done * InSize, out + done * OutSize);
  if (done == units) return;
  std::array<In, Step * InSize> padded{};
  std::array<Out, Step * OutSize> converted{};
  std::copy_n(in + done * InSize, (units - done) * InSize, padded.data());
  Convert(padded.data(), converted.data());
  std::copy_n(converted.data(), (units - done) * OutSize, out + done * OutSize);
}
