// plain/encode_k.h with one group in each lane. The two must agree operation for operation.

constexpr float infinity = std::numeric_limits<float>::infinity();

HWY_INLINE Floats ratio(Floats a, Floats b) {
  return hn::IfThenElseZero(hn::Abs(b) > all(negligible), a / b);
}

HWY_INLINE Floats clamp(Floats value, float low, float high) {
  return hn::Min(hn::Max(value, all(low)), all(high));
}

template <typename Block>
struct Rounder {
  Floats gain;
  Floats bias;

  static HWY_INLINE Rounder onto(Floats scale, Floats offset) {
    const Floats gain = ratio(all(1), scale);
    return {gain, hn::Neg(offset) * gain};
  }

  HWY_INLINE Floats operator()(Floats weight) const {
    const Floats steps = Block::has_offset ? weight * gain + bias : weight * gain;
    return clamp(hn::Round(steps), -Block::zero_code, Block::top_code - Block::zero_code);
  }
};

struct Sums {
  Floats steps;
  Floats squares;
  Floats products;
};

template <typename Block>
HWY_INLINE Sums sums_of(Groups<Block> weights, const Rounder<Block>& round) {
  Sums sums{all(0), all(0), all(0)};
  for (std::size_t i = 0; i < Block::group; ++i) {
    const Floats steps = round(weights[i]);
    sums.steps = sums.steps + steps;
    sums.squares = sums.squares + steps * steps;
    sums.products = sums.products + steps * weights[i];
  }
  return sums;
}

template <typename Block>
HWY_INLINE Floats error_of(Groups<Block> weights, Floats scale, Floats offset) {
  const auto round = Rounder<Block>::onto(scale, offset);
  Floats error = all(0);
  for (std::size_t i = 0; i < Block::group; ++i) {
    const Floats scaled = scale * round(weights[i]);
    const Floats miss = (Block::has_offset ? scaled + offset : scaled) - weights[i];
    error = error + miss * miss;
  }
  return error;
}

struct Fit {
  Floats scale;
  Floats min;
  Floats mean_weight;
  Floats mean_code;
};

template <typename Block>
  requires(Block::has_offset)
HWY_INLINE Fit fit_groups(Groups<Block> weights) {
  constexpr float count = Block::group;
  Floats low = all(0);
  Floats high = weights[0];
  Floats mean = all(0);
  for (std::size_t i = 0; i < Block::group; ++i) {
    low = hn::Min(low, weights[i]);
    high = hn::Max(high, weights[i]);
    mean = mean + weights[i];
  }
  mean = mean * all(1 / count);
  const Floats per_range = ratio(all(1), high - low);

  Fit best{all(0), all(0), mean, all(0)};
  Floats to_beat = all(infinity);
  for (const Span span : trials<Block>) {
    const Floats gain = all(span.high - span.low) * per_range;
    const Sums sums = sums_of<Block>(weights, {gain, all(span.low) - low * gain});
    const Floats mean_code = sums.steps * all(1 / count);
    const Floats variance = sums.squares - sums.steps * mean_code;
    const Floats covariance = sums.products - sums.steps * mean;
    Floats scale = ratio(covariance, variance);
    Floats min = scale * mean_code - mean;
    const auto through_zero = min < all(0);
    scale = hn::IfThenElse(through_zero, ratio(sums.products, sums.squares), scale);
    min = hn::IfThenZeroElse(through_zero, min);
    const Floats drift = scale * mean_code - mean - min;
    const Floats cost =
        scale * (scale * variance - all(2) * covariance) + all(count) * drift * drift;

    const auto better = cost < to_beat;
    const Floats margin = all(winning_margin) * (hn::Abs(cost) + all(count) * mean * mean);
    to_beat = hn::IfThenElse(better, cost - margin, to_beat);
    best.scale = hn::IfThenElse(better, hn::Max(scale, all(0)), best.scale);
    best.min = hn::IfThenElse(better, min, best.min);
    best.mean_code = hn::IfThenElse(better, mean_code, best.mean_code);
  }
  return best;
}

template <typename Block>
  requires(!Block::has_offset)
HWY_INLINE Fit fit_groups(Groups<Block> weights) {
  const Floats per_extreme = ratio(all(1), extreme_of<Block>(weights));
  Fit best{all(0), all(0), all(0), all(0)};
  Floats to_beat = all(infinity);
  for (const float landing : trials<Block>) {
    const Sums sums = sums_of<Block>(weights, {all(landing) * per_extreme, all(0)});
    const Floats scale = ratio(sums.products, sums.squares);
    const Floats cost = hn::Neg(scale) * sums.products;
    const auto better = cost < to_beat;
    to_beat = hn::IfThenElse(better, cost * all(1 + winning_margin), to_beat);
    best.scale = hn::IfThenElse(better, scale, best.scale);
  }
  return best;
}

/// The integer scale and minimum of each group, as floats.
struct Settled {
  Floats scale;
  Floats min;
};

template <typename Block>
HWY_INLINE Settled settle_groups(Groups<Block> weights, const Fit& fit, Floats d, Floats dmin) {
  constexpr float limit = scale_limit<Block>;
  Settled best{all(0), all(0)};
  Floats least = all(infinity);
  const Floats below = hn::Floor(ratio(fit.scale, d));
  for (int up = 0; up < 2; ++up) {
    const Floats scale =
        clamp(below + all(static_cast<float>(up)), lowest_scale<Block>, highest_scale<Block>);
    const Floats min_below = hn::Floor(ratio(d * scale * fit.mean_code - fit.mean_weight, dmin));
    for (int min_up = 0; min_up < (Block::has_offset ? 2 : 1); ++min_up) {
      const Floats min = clamp(min_below + all(static_cast<float>(min_up)), 0, limit);
      const Floats error = error_of<Block>(weights, d * scale, hn::Neg(dmin * min));
      const auto better = error < least;
      least = hn::Min(error, least);
      best = {hn::IfThenElse(better, scale, best.scale), hn::IfThenElse(better, min, best.min)};
    }
  }
  return best;
}

template <typename Block>
struct GroupRounders {
  PerGroup<Block> gains;
  PerGroup<Block> biases;

  HWY_INLINE Floats operator()(Floats weights, std::size_t j) const {
    return Rounder<Block>{all(gains[j]), all(biases[j])}(weights);
  }
};

template <KBlock Block>
HWY_INLINE void encode_batch(const float* in, Block* blocks) {
  constexpr std::size_t groups = Batch<Block>::groups;
  const Batch<Block> batch(in);

  std::array<Fit, groups / lanes> fits;
  PerGroup<Block> scales;
  PerGroup<Block> mins;
  for (std::size_t j = 0; j < groups; j += lanes) {
    const Fit& fit = fits[j / lanes] = fit_groups<Block>(batch.from(j));
    store_floats(fit.scale, &scales[j]);
    store_floats(fit.min, &mins[j]);
  }

  PerGroup<Block> ds;
  PerGroup<Block> dmins;
  for (std::size_t j = 0; j < groups; j += Block::groups) {
    const Units units = choose_units(blocks[j / Block::groups], &scales[j], &mins[j]);
    std::fill_n(&ds[j], Block::groups, units.d);
    std::fill_n(&dmins[j], Block::groups, units.dmin);
  }

  GroupRounders<Block> rounders;
  for (std::size_t j = 0; j < groups; j += lanes) {
    const Floats d = load_floats(&ds[j]);
    const Floats dmin = load_floats(&dmins[j]);
    const Settled settled = settle_groups<Block>(batch.from(j), fits[j / lanes], d, dmin);
    store_floats(settled.scale, &scales[j]);
    store_floats(settled.min, &mins[j]);
    const auto rounder = Rounder<Block>::onto(d * settled.scale, hn::Neg(dmin * settled.min));
    store_floats(rounder.gain, &rounders.gains[j]);
    store_floats(rounder.bias, &rounders.biases[j]);
  }

  std::array<GroupScale, groups> integers;
  for (std::size_t j = 0; j < groups; ++j) {
    integers[j] = {static_cast<int>(scales[j]), static_cast<int>(mins[j])};
  }
  for (std::size_t b = 0; b < Batch<Block>::blocks; ++b) {
    blocks[b].scales.put(&integers[b * Block::groups]);
  }
  write_codes(in, blocks, rounders);
}
