// From codes to the levels of a table, and for the IQ4 types back again.

template <Levels Table>
HWY_INLINE Floats look_up(Ints codes) {
  if constexpr (lanes == Table.size()) {
    static constexpr auto as_floats = [] {
      std::array<float, Table.size()> levels{};
      std::ranges::copy(Table, levels.begin());
      return levels;
    }();
    return hn::TableLookupLanes(load_floats(as_floats.data()), hn::IndicesFromVec(floats, codes));
  } else {
    alignas(16) static constexpr Levels aligned = Table;
    const hn::Repartition<std::int8_t, FloatTag> bytes;
    // In the top byte of its lane, a level has its sign extended on the way down.
    const auto found = hn::TableLookupBytes(hn::LoadDup128(bytes, aligned.data()),
                                            hn::BitCast(bytes, hn::ShiftLeft<24>(codes)));
    return hn::ConvertTo(floats, hn::ShiftRight<24>(hn::BitCast(ints, found)));
  }
}

HWY_INLINE Floats levels_of(Ints codes) { return look_up<iq4_levels>(codes); }

/// A parabola on each side of zero takes `level_bounds[k]` close to k. Rounded, it names the one
/// bound that a value has to be compared with.
constexpr float bound_slope = 0.089F;
constexpr float bound_bend = 0.000225F;
constexpr float bound_at_zero = 7.35F;

static_assert([] {
  for (std::size_t k = 0; k < level_bounds.size(); ++k) {
    const float bound = level_bounds[k];
    const float at = bound * (bound_slope - bound_bend * std::max(bound, -bound)) + bound_at_zero;
    if (at < std::max(static_cast<float>(k) - 0.1F, 0.0F) || at > static_cast<float>(k) + 0.1F) {
      return false;
    }
  }
  return true;
}());

/// The code of the nearest level.
HWY_INLINE Ints level_codes(Floats place) {
  const Floats near = hn::Min(hn::Max(place, all(level_bounds.front())), all(level_bounds.back()));
  const Floats at =
      near * (all(bound_slope) - all(bound_bend) * hn::Abs(near)) + all(bound_at_zero);
  // Adding 2^23 rounds to a whole number, and leaves it in the low bits.
  const Ints k = hn::BitCast(ints, at + all(0x1p23F)) & all_bits(15);
  const Ints next = k + all_bits(1);
  const auto is_above = place + place > levels_of(k) + levels_of(next);
  return hn::IfThenElse(hn::RebindMask(ints, is_above), next, k);
}
