// The levels of each row format: from a weight to the nearest, and from a code to its weight.
// A weight is in units of its row's scale. `miss` is its distance from its level, of either sign.

/// Entries of a table of `Size` floats, from whose start a whole vector can be loaded.
template <std::size_t Size>
HWY_INLINE Floats entries_of(const float* table, Ints index) {
  if constexpr (Size <= lanes) {
    return hn::TableLookupLanes(load_floats(table), hn::IndicesFromVec(floats, index));
  } else {
    const Ints within = index & all_bits(Size / 2 - 1);
    return hn::IfThenElse(hn::RebindMask(floats, index == within),
                          entries_of<Size / 2>(table, within),
                          entries_of<Size / 2>(table + Size / 2, within));
  }
}

HWY_INLINE Floats whole_numbers(Floats values) {
  return values + all(whole_rounder) - all(whole_rounder);
}

/// The integers of small whole numbers, in the low bits of each lane.
HWY_INLINE Ints low_bits_of(Floats wholes) {
  return hn::BitCast(ints, wholes + all(whole_rounder));
}

struct BlockScale {
  Floats value;
  Floats inverse;
};

struct IntegerLevels {
  Floats top;
  Ints sign;

  HWY_INLINE explicit IntegerLevels(const RowGrid& grid)
      : top(all(grid.top)), sign(all_bits(1U << (grid.format.bits() - 1))) {}

  HWY_INLINE Floats clamped(Floats weight) const {
    return hn::Min(hn::Max(weight, hn::Neg(top)), top);
  }
  HWY_INLINE Floats miss(Floats weight) const { return weight - whole_numbers(clamped(weight)); }
  HWY_INLINE Ints code(Floats weight, const BlockScale& /*scale*/) const {
    return low_bits_of(clamped(weight)) & (sign + sign - all_bits(1));
  }
  HWY_INLINE Floats level(Ints code) const { return hn::ConvertTo(floats, (code ^ sign) - sign); }
};

struct E2M1Levels {
  const float* levels;

  HWY_INLINE explicit E2M1Levels(const RowGrid& grid) : levels(grid.levels.data()) {}

  /// Adding 2^22 times a magnitude's power of two rounds it to one bit after the point.
  static HWY_INLINE Floats miss(Floats weight, const BlockScale& scale) {
    const Floats magnitude = hn::Abs(weight);
    const Floats place = hn::Min(magnitude * scale.inverse, all(6));
    const Ints power = hn::BitCast(ints, hn::Max(place, all(1))) & all_bits(f32_infinity);
    const Floats rounder = hn::BitCast(floats, power + all_bits(22U << 23));
    return magnitude - (place + rounder - rounder) * scale.value;
  }
  static HWY_INLINE Ints code(Floats weight, const BlockScale& scale) {
    return narrow_lanes<saturating_e2m1>(weight * scale.inverse);
  }
  HWY_INLINE Floats level(Ints code) const { return entries_of<16>(levels, code); }
};

struct E4M3Levels {
  HWY_INLINE explicit E4M3Levels(const RowGrid& /*grid*/) {}

  static HWY_INLINE Ints code(Floats weight, const BlockScale& scale) {
    return narrow_lanes<saturating_e4m3>(weight * scale.inverse);
  }
  static HWY_INLINE Floats level(Ints code) { return widen_lanes<e4m3>(code); }
};

/// Two neighbouring levels, and the code of the lower.
struct Bracket {
  Ints code;
  Floats lower;
  Floats upper;
};

struct EvenSteps {
  Floats top;

  HWY_INLINE explicit EvenSteps(const RowGrid& grid) : top(all(grid.top)) {}

  HWY_INLINE Bracket around(Floats place) const {
    const Floats lower =
        whole_numbers(hn::Min(hn::Max(place - all(0.5F), hn::Neg(top)), top - all(1)));
    return {low_bits_of(lower + (top + all(1))), lower, lower + all(1)};
  }
  HWY_INLINE Floats level(Ints code) const { return hn::ConvertTo(floats, code) - (top + all(1)); }
};

struct CodebookSteps {
  const float* levels;
  const float* tree;

  HWY_INLINE explicit CodebookSteps(const RowGrid& grid)
      : levels(grid.levels.data()), tree(grid.tree.data()) {}

  /// Goes down one level of the tree, which gives one more bit of the code.
  static HWY_INLINE Ints descend(Ints code, Floats place, Floats node) {
    return code + code - hn::BitCast(ints, hn::VecFromMask(floats, place >= node));
  }
  HWY_INLINE Bracket around(Floats place) const {
    Ints code = descend(hn::Zero(ints), place, all(tree[1]));
    code = descend(code, place, entries_of<2>(tree + 2, code));
    code = descend(code, place, entries_of<4>(tree + 4, code));
    code = descend(code, place, entries_of<8>(tree + 8, code));
    return {code, entries_of<16>(levels, code), entries_of<16>(levels + 1, code)};
  }
  HWY_INLINE Floats level(Ints code) const { return entries_of<16>(levels, code); }
};

/// Grouped levels are rounded once they are scaled, which can change which of two is the nearer.
template <typename Steps>
struct GroupedLevels : Steps {
  HWY_INLINE explicit GroupedLevels(const RowGrid& grid) : Steps(grid) {}

  HWY_INLINE Bracket scaled_around(Floats weight, const BlockScale& scale) const {
    const Bracket bracket = this->around(weight * scale.inverse);
    return {bracket.code, whole_numbers(hn::Max(bracket.lower * scale.value, all(-largest_int8))),
            whole_numbers(hn::Min(bracket.upper * scale.value, all(largest_int8)))};
  }
  HWY_INLINE Floats miss(Floats weight, const BlockScale& scale) const {
    const Bracket bracket = scaled_around(weight, scale);
    return hn::Min(weight - bracket.lower, bracket.upper - weight);
  }
  HWY_INLINE Ints code(Floats weight, const BlockScale& scale) const {
    const Bracket bracket = scaled_around(weight, scale);
    const auto is_upper = bracket.upper - weight < weight - bracket.lower;
    return bracket.code - hn::BitCast(ints, hn::VecFromMask(floats, is_upper));
  }
};

template <typename Levels>
HWY_INLINE Floats weights_of(const Levels& levels, Ints codes, float block_scale, float row_scale) {
  return levels.level(codes) * all(block_scale * row_scale);
}

template <typename Steps>
HWY_INLINE Floats weights_of(const GroupedLevels<Steps>& levels, Ints codes, float block_scale,
                             float row_scale) {
  const Floats level = levels.level(codes) * all(block_scale);
  // Min and Max would lose the NaN of a damaged file on some processors.
  const Floats limit = all(largest_int8);
  const Floats clamped = hn::IfThenElse(hn::Abs(level) > limit, hn::CopySign(limit, level), level);
  return whole_numbers(clamped) * all(row_scale);
}
