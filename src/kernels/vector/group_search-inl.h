// plain/group_search.h with one group in each lane. The two must agree operation for operation.

HWY_INLINE Floats ratio(Floats a, Floats b) {
  return hn::IfThenElseZero(hn::Abs(b) > all(negligible), a / b);
}

HWY_INLINE Floats clamp(Floats value, float low, float high) {
  return hn::Min(hn::Max(value, all(low)), all(high));
}

HWY_INLINE Floats stored_halves(Floats values) {
  return widen_lanes<f16>(narrow_lanes<f16>(clamp(values, -largest_half, largest_half))) + all(0);
}

template <typename Block>
struct Rounder {
  Floats gain;
  Floats bias;

  static HWY_INLINE Rounder onto(Floats scale, Floats min) {
    const Floats gain = ratio(all(1), scale);
    return {gain, min * gain};
  }

  HWY_INLINE Floats operator()(Floats weight) const {
    if constexpr (Block::has_levels) return levels_of(level_codes(weight * gain));
    const Floats place = Block::has_offset ? weight * gain + bias : weight * gain;
    return clamp(hn::Round(place), lowest_step<Block>, highest_step<Block>);
  }

  HWY_INLINE Floats from_zero_code(Floats weight) const {
    if constexpr (!Block::has_levels) return (*this)(weight);
    return hn::ConvertTo(floats, level_codes(weight * gain)) - all(Block::zero_code);
  }
};

/// As many groups as there are lanes.
template <typename Block>
struct GroupLanes {
  struct Sums {
    Floats steps, squares, products;
  };
  struct Fit {
    Floats scale, min, mean_step, cost;
  };

  Groups<Block> weights;
  Groups<Block> importance;
  Floats total;
  Floats mean;
  Floats energy;

  HWY_INLINE Sums sums(const Rounder<Block>& round) const {
    Sums result{all(0), all(0), all(0)};
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < Block::group; ++i) {
      const Floats step = round(weights[i]);
      const Floats counted = importance[i] * step;
      result.steps = result.steps + counted;
      result.squares = result.squares + counted * step;
      result.products = result.products + counted * weights[i];
    }
    return result;
  }

  HWY_INLINE Floats error(Floats scale, Floats min) const {
    const auto round = Rounder<Block>::onto(scale, min);
    Floats sum = all(0);
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < Block::group; ++i) {
      const Floats scaled = scale * round(weights[i]);
      const Floats miss = (Block::has_offset ? scaled - min : scaled) - weights[i];
      sum = sum + importance[i] * miss * miss;
    }
    return sum;
  }

  HWY_INLINE Fit solve(const Sums& of) const {
    const Floats through_zero = ratio(of.products, of.squares);
    if constexpr (!Block::has_offset) {
      return {through_zero, all(0), all(0), hn::Neg(through_zero) * of.products};
    }
    const Floats mean_step = of.steps / total;
    const Floats variance = of.squares - of.steps * mean_step;
    const Floats covariance = of.products - of.steps * mean;
    Floats scale =
        hn::IfThenElseZero(variance > all(flat_variance) * of.squares, covariance / variance);
    Floats min = scale * mean_step - mean;
    if constexpr (KBlock<Block>) {
      const auto is_positive = min < all(0);
      scale = hn::IfThenElse(is_positive, through_zero, scale);
      min = hn::IfThenZeroElse(is_positive, min);
    }
    const Floats drift = scale * mean_step - mean - min;
    const Floats cost = scale * (scale * variance - all(2) * covariance) + total * drift * drift;
    return {hn::Max(scale, all(0)), min, mean_step, cost};
  }

  HWY_INLINE Fit as_stored(const Fit& fit) const {
    const Floats scale = stored_halves(fit.scale);
    const Floats min = Block::has_offset ? stored_halves(scale * fit.mean_step - mean) : all(0);
    return {scale, min, fit.mean_step, error(scale, min)};
  }

  HWY_INLINE Fit fit(std::span<const Trial> trials) const {
    Floats low = all(0);
    Floats range;
    if constexpr (Block::has_offset) {
      low = all(KBlock<Block> ? 0 : infinity);
      Floats high = weights[0];
      HWY_UNROLL(4)
      for (std::size_t i = 0; i < Block::group; ++i) {
        low = hn::Min(low, weights[i]);
        high = hn::Max(high, weights[i]);
      }
      range = high - low;
    } else {
      range = extreme_of<Block>(weights);
    }
    const Floats per_range = ratio(all(1), std::same_as<Block, Q8_0> ? hn::Abs(range) : range);

    Fit best{all(0), all(0), all(0), all(infinity)};
    for (const Trial trial : trials) {
      const Floats gain = all(Block::has_offset ? trial.high - trial.low : trial.low) * per_range;
      Fit found = solve(sums({gain, all(trial.low) - low * gain}));
      if constexpr (!KBlock<Block>) found = as_stored(found);
      const auto better = found.cost < best.cost;
      if constexpr (KBlock<Block>) found.cost = found.cost - all(winning_margin) * energy;
      best = {hn::IfThenElse(better, found.scale, best.scale),
              hn::IfThenElse(better, found.min, best.min),
              hn::IfThenElse(better, found.mean_step, best.mean_step),
              hn::IfThenElse(better, found.cost, best.cost)};
    }
    return best;
  }
};

template <typename Block>
struct GroupRounders {
  PerGroup<Block> gains;
  PerGroup<Block> biases;

  HWY_INLINE Floats operator()(Floats weights, std::size_t j) const {
    return Rounder<Block>{all(gains[j]), all(biases[j])}.from_zero_code(weights);
  }
};

/// Not inlined, because its callers in search.h are compiled for no particular instruction set.
template <typename Block>
class GroupSearch {
 public:
  static constexpr std::size_t blocks = Batch<Block>::blocks;
  static constexpr std::size_t groups = Batch<Block>::groups;

  HWY_NOINLINE GroupSearch(const float* weights, const float* importance)
      : in_order_(weights), weights_(weights) {
    if (importance != nullptr) importance_.load(importance);
    for (std::size_t j = 0; j < groups; j += lanes) weigh(j, importance != nullptr);
  }

  const Totals<groups>& totals() const { return totals_; }

  HWY_NOINLINE Fits<groups> fit(std::span<const Trial> trials) const {
    Fits<groups> fits;
    for (std::size_t j = 0; j < groups; j += lanes) {
      const auto found = from(j).fit(trials);
      store_floats(found.scale, &fits.scale[j]);
      store_floats(found.min, &fits.min[j]);
      store_floats(found.mean_step, &fits.pivot_step[j]);
    }
    fits.pivot_value = totals_.mean;
    return fits;
  }

  HWY_NOINLINE Settled<groups> settle(const Fits<groups>& fits, const Grids<groups>& units,
                                      int radius) const {
    Settled<groups> best;
    for (std::size_t j = 0; j < groups; j += lanes) {
      const GroupLanes<Block> group = from(j);
      const Floats d = load_floats(&units.scale[j]);
      const Floats dmin = load_floats(&units.min[j]);
      const Floats below = hn::Floor(ratio(load_floats(&fits.scale[j]), d));
      Floats best_scale = all(0);
      Floats best_min = all(0);
      Floats least = all(infinity);
      for (int up = 1 - radius; up <= radius; ++up) {
        const Floats scale =
            clamp(below + all(static_cast<float>(up)), lowest_scale<Block>, highest_scale<Block>);
        const Floats stride = d * scale;
        const Floats min_below = hn::Floor(ratio(
            stride * load_floats(&fits.pivot_step[j]) - load_floats(&fits.pivot_value[j]), dmin));
        for (int min_up = Block::has_offset ? 1 - radius : radius; min_up <= radius; ++min_up) {
          const Floats nearby =
              clamp(min_below + all(static_cast<float>(min_up)), 0, scale_limit<Block>);
          const Floats min = Block::has_offset ? nearby : all(0);
          const Floats error = group.error(stride, dmin * min);
          const auto better = error < least;
          best_scale = hn::IfThenElse(better, scale, best_scale);
          best_min = hn::IfThenElse(better, min, best_min);
          least = hn::Min(error, least);
        }
      }
      store_floats(best_scale, &best.scale[j]);
      store_floats(best_min, &best.min[j]);
      store_floats(least, &best.error[j]);
    }
    return best;
  }

  HWY_NOINLINE StepSums<groups> sums(const Grids<groups>& grids) const {
    StepSums<groups> result;
    for (std::size_t j = 0; j < groups; j += lanes) {
      const auto of = from(j).sums(rounder_of(grids, j));
      store_floats(of.steps, &result.steps[j]);
      store_floats(of.squares, &result.squares[j]);
      store_floats(of.products, &result.products[j]);
    }
    return result;
  }

  // Flattened, so that the shared packing code is compiled for this instruction set too.
  HWY_FLATTEN HWY_NOINLINE void write_codes(const Grids<groups>& grids, Block* out) const {
    GroupRounders<Block> rounders;
    for (std::size_t j = 0; j < groups; j += lanes) {
      const Rounder<Block> rounder = rounder_of(grids, j);
      store_floats(rounder.gain, &rounders.gains[j]);
      store_floats(rounder.bias, &rounders.biases[j]);
    }
    round_and_pack(in_order_, out, rounders);
  }

 private:
  static HWY_INLINE Rounder<Block> rounder_of(const Grids<groups>& grids, std::size_t j) {
    return Rounder<Block>::onto(load_floats(&grids.scale[j]), load_floats(&grids.min[j]));
  }

  HWY_INLINE GroupLanes<Block> from(std::size_t j) const {
    return {weights_.from(j), importance_.from(j), load_floats(&totals_.importance[j]),
            load_floats(&totals_.mean[j]), load_floats(&totals_.energy[j])};
  }

  HWY_INLINE void weigh(std::size_t j, bool is_given) {
    const Groups<Block> weights = weights_.from(j);
    const Groups<Block> given = importance_.from(j);
    const Floats least = is_given ? all(least_share) * peak_of<Block>(given) : all(0);
    Floats total = all(0);
    Floats sum = all(0);
    Floats energy = all(0);
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < Block::group; ++i) {
      const Floats importance = is_given ? hn::Max(given[i], least) : all(1);
      importance_.set(i, j, importance);
      total = total + importance;
      sum = sum + importance * weights[i];
      energy = energy + importance * weights[i] * weights[i];
    }
    store_floats(total, &totals_.importance[j]);
    store_floats(sum / total, &totals_.mean[j]);
    store_floats(energy, &totals_.energy[j]);
  }

  const float* in_order_;
  Batch<Block> weights_;
  Batch<Block> importance_;
  Totals<groups> totals_;
};
