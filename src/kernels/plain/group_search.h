#pragma once

// The part of search.h that touches every weight, one group at a time.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "kernels/plain/encode_direct.h"
#include "kernels/search.h"

namespace weightcast::kernels::plain {

inline float ratio(float a, float b) { return std::abs(b) > negligible ? a / b : 0; }

/// Rounds weights to steps: what a code multiplies the scale by.
template <typename Block>
struct Rounder {
  float gain;
  float bias;

  static Rounder onto(float scale, float min) {
    const float gain = ratio(1, scale);
    return {gain, min * gain};
  }

  std::uint8_t code(float weight) const {
    const float place = Block::has_offset ? weight * gain + bias : weight * gain;
    if constexpr (Block::has_levels) {
      return static_cast<std::uint8_t>(
          std::ranges::count_if(level_bounds, [&](float bound) { return place > bound; }));
    } else {
      const float step = std::clamp(std::nearbyint(place), lowest_step<Block>, highest_step<Block>);
      return static_cast<std::uint8_t>(step + Block::zero_code);
    }
  }

  float operator()(float weight) const { return step_of<Block>(code(weight)); }
};

/// One group's weights, and how much the error of each counts.
template <typename Block>
struct Group {
  struct Sums {
    float steps = 0;
    float squares = 0;
    float products = 0;
  };
  struct Fit {
    float scale = 0;
    float min = 0;
    float mean_step = 0;
    float cost = infinity;  ///< The error, less a constant of the group.
  };

  Weights weights;
  std::array<float, Block::group> importance;
  float total = 0;
  float mean = 0;
  float energy = 0;

  Group() = default;
  Group(const float* values, const float* given) : weights(values, Block::group) {
    const float least =
        given == nullptr ? 0 : least_share * std::ranges::max(Weights(given, Block::group));
    for (std::size_t i = 0; i < Block::group; ++i) {
      importance[i] = given == nullptr ? 1 : std::max(given[i], least);
      total += importance[i];
      mean += importance[i] * weights[i];
      energy += importance[i] * weights[i] * weights[i];
    }
    mean /= total;
  }

  Sums sums(Rounder<Block> round) const {
    Sums result;
    for (std::size_t i = 0; i < Block::group; ++i) {
      const float step = round(weights[i]);
      const float counted = importance[i] * step;
      result.steps += counted;
      result.squares += counted * step;
      result.products += counted * weights[i];
    }
    return result;
  }

  float error(float scale, float min) const {
    const auto round = Rounder<Block>::onto(scale, min);
    float sum = 0;
    for (std::size_t i = 0; i < Block::group; ++i) {
      const float scaled = scale * round(weights[i]);
      const float miss = (Block::has_offset ? scaled - min : scaled) - weights[i];
      sum += importance[i] * miss * miss;
    }
    return sum;
  }

  /// Least squares, for the codes that gave these sums.
  Fit solve(const Sums& of) const {
    const float through_zero = ratio(of.products, of.squares);
    if constexpr (!Block::has_offset) return {through_zero, 0, 0, -through_zero * of.products};
    const float mean_step = of.steps / total;
    const float variance = of.squares - of.steps * mean_step;
    const float covariance = of.products - of.steps * mean;
    float scale = variance > flat_variance * of.squares ? covariance / variance : 0;
    float min = scale * mean_step - mean;
    if (KBlock<Block> && min < 0) {  // These formats have no positive offsets.
      scale = through_zero;
      min = 0;
    }
    const float drift = scale * mean_step - mean - min;
    const float cost = scale * (scale * variance - 2 * covariance) + total * drift * drift;
    return {std::max(scale, 0.0F), min, mean_step, cost};
  }

  /// Rounds a fit to F16 and measures its true error, since a block of one group stores its fit.
  Fit as_stored(const Fit& fit) const {
    const float scale = stored_half(fit.scale);
    const float min = Block::has_offset ? stored_half(scale * fit.mean_step - mean) : 0;
    return {scale, min, fit.mean_step, error(scale, min)};
  }

  Fit fit(std::span<const Trial> trials) const {
    float low = 0;
    float range = extreme_of(weights);
    if constexpr (Block::has_offset) {
      low = std::min(std::ranges::min(weights), KBlock<Block> ? 0 : infinity);
      range = std::ranges::max(weights) - low;
    }
    const float per_range = ratio(1, std::same_as<Block, Q8_0> ? std::abs(range) : range);

    Fit best;
    for (const Trial trial : trials) {
      const float gain = (Block::has_offset ? trial.high - trial.low : trial.low) * per_range;
      Fit found = solve(sums({gain, trial.low - low * gain}));
      if constexpr (!KBlock<Block>) found = as_stored(found);
      if (found.cost < best.cost) {
        best = found;
        if constexpr (KBlock<Block>) best.cost -= winning_margin * energy;
      }
    }
    return best;
  }
};

template <typename Block>
class GroupSearch {
 public:
  static constexpr std::size_t blocks = 1;
  static constexpr std::size_t groups = Block::groups;

  GroupSearch(const float* weights, const float* importance) {
    for (std::size_t j = 0; j < groups; ++j) {
      const std::size_t first = j * Block::group;
      groups_[j] = {weights + first, importance == nullptr ? nullptr : importance + first};
      totals_.importance[j] = groups_[j].total;
      totals_.mean[j] = groups_[j].mean;
      totals_.energy[j] = groups_[j].energy;
    }
  }

  const Totals<groups>& totals() const { return totals_; }

  Fits<groups> fit(std::span<const Trial> trials) const {
    Fits<groups> fits;
    for (std::size_t j = 0; j < groups; ++j) {
      const auto found = groups_[j].fit(trials);
      fits.scale[j] = found.scale;
      fits.min[j] = found.min;
      fits.pivot_step[j] = found.mean_step;
    }
    fits.pivot_value = totals_.mean;
    return fits;
  }

  Settled<groups> settle(const Fits<groups>& fits, const Grids<groups>& units, int radius) const {
    Settled<groups> best{};
    best.error.fill(infinity);
    for (std::size_t j = 0; j < groups; ++j) {
      const float below = std::floor(ratio(fits.scale[j], units.scale[j]));
      for (int up = 1 - radius; up <= radius; ++up) {
        const float scale =
            std::clamp(below + static_cast<float>(up), lowest_scale<Block>, highest_scale<Block>);
        const float stride = units.scale[j] * scale;
        const float min_below =
            std::floor(ratio(stride * fits.pivot_step[j] - fits.pivot_value[j], units.min[j]));
        for (int min_up = Block::has_offset ? 1 - radius : radius; min_up <= radius; ++min_up) {
          const float nearby =
              std::clamp(min_below + static_cast<float>(min_up), 0.0F, scale_limit<Block>);
          const float min = Block::has_offset ? nearby : 0;
          const float error = groups_[j].error(stride, units.min[j] * min);
          if (error >= best.error[j]) continue;
          best.scale[j] = scale;
          best.min[j] = min;
          best.error[j] = error;
        }
      }
    }
    return best;
  }

  StepSums<groups> sums(const Grids<groups>& grids) const {
    StepSums<groups> result;
    for (std::size_t j = 0; j < groups; ++j) {
      const auto of = groups_[j].sums(Rounder<Block>::onto(grids.scale[j], grids.min[j]));
      result.steps[j] = of.steps;
      result.squares[j] = of.squares;
      result.products[j] = of.products;
    }
    return result;
  }

  void write_codes(const Grids<groups>& grids, Block* block) const {
    std::array<std::uint8_t, Block::elements> codes{};
    for (std::size_t j = 0; j < groups; ++j) {
      const auto round = Rounder<Block>::onto(grids.scale[j], grids.min[j]);
      for (std::size_t i = 0; i < Block::group; ++i) {
        codes[j * Block::group + i] = round.code(groups_[j].weights[i]);
      }
    }
    put_codes(*block, codes.data());
  }

 private:
  std::array<Group<Block>, groups> groups_;
  Totals<groups> totals_;
};

}  // namespace weightcast::kernels::plain
