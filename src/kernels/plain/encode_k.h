#pragma once

// The search that k_search.h describes, one group at a time.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/k_search.h"
#include "kernels/plain/encode_direct.h"

namespace weightcast::kernels::plain {

inline constexpr float infinity = std::numeric_limits<float>::infinity();

inline float ratio(float a, float b) { return std::abs(b) > negligible ? a / b : 0; }

/// Rounds weights to steps: codes counted from the zero code.
template <typename Block>
struct Rounder {
  float gain;
  float bias;

  static Rounder onto(Grid grid) {
    const float gain = ratio(1, grid.scale);
    return {gain, -grid.offset * gain};
  }

  float operator()(float weight) const {
    const float steps = Block::has_offset ? weight * gain + bias : weight * gain;
    return std::clamp(std::nearbyint(steps), -Block::zero_code, Block::top_code - Block::zero_code);
  }
};

struct Sums {
  float steps = 0;
  float squares = 0;
  float products = 0;
};

template <typename Block>
Sums sums_of(Weights weights, Rounder<Block> round) {
  Sums sums;
  for (const float weight : weights) {
    const float steps = round(weight);
    sums.steps += steps;
    sums.squares += steps * steps;
    sums.products += steps * weight;
  }
  return sums;
}

template <typename Block>
float error_of(Weights weights, Grid grid) {
  const auto round = Rounder<Block>::onto(grid);
  float error = 0;
  for (const float weight : weights) {
    const float scaled = grid.scale * round(weight);
    const float miss = (Block::has_offset ? scaled + grid.offset : scaled) - weight;
    error += miss * miss;
  }
  return error;
}

struct Fit {
  float scale = 0;
  float min = 0;
  float mean_weight = 0;
  float mean_code = 0;
};

template <typename Block>
  requires(Block::has_offset)
Fit fit_group(Weights weights) {
  constexpr float count = Block::group;
  float low = 0;  // The format has no positive offsets.
  float high = weights[0];
  float mean = 0;
  for (const float weight : weights) {
    low = std::min(low, weight);
    high = std::max(high, weight);
    mean += weight;
  }
  mean *= 1 / count;
  const float per_range = ratio(1, high - low);

  Fit best;
  float to_beat = infinity;
  for (const Span span : trials<Block>) {
    const float gain = (span.high - span.low) * per_range;
    const Sums sums = sums_of(weights, Rounder<Block>{gain, span.low - low * gain});
    const float mean_code = sums.steps * (1 / count);
    const float variance = sums.squares - sums.steps * mean_code;
    const float covariance = sums.products - sums.steps * mean;
    float scale = ratio(covariance, variance);
    float min = scale * mean_code - mean;
    if (min < 0) {
      scale = ratio(sums.products, sums.squares);
      min = 0;
    }
    const float drift = scale * mean_code - mean - min;
    // The squared error, less a constant of the group.
    const float cost = scale * (scale * variance - 2 * covariance) + count * drift * drift;
    if (cost < to_beat) {
      to_beat = cost - winning_margin * (std::abs(cost) + count * mean * mean);
      best = {std::max(scale, 0.0F), min, mean, mean_code};
    }
  }
  return best;
}

template <typename Block>
  requires(!Block::has_offset)
Fit fit_group(Weights weights) {
  const float per_extreme = ratio(1, extreme_of(weights));
  Fit best;
  float to_beat = infinity;
  for (const float landing : trials<Block>) {
    const Sums sums = sums_of(weights, Rounder<Block>{landing * per_extreme, 0});
    const float scale = ratio(sums.products, sums.squares);
    const float cost = -scale * sums.products;
    if (cost < to_beat) {
      to_beat = cost * (1 + winning_margin);
      best.scale = scale;
    }
  }
  return best;
}

template <typename Block>
GroupScale settle_group(Weights weights, const Fit& fit, float d, float dmin) {
  constexpr float limit = scale_limit<Block>;
  GroupScale best;
  float least = infinity;
  const float below = std::floor(ratio(fit.scale, d));
  for (int up = 0; up < 2; ++up) {
    const float scale =
        std::clamp(below + static_cast<float>(up), lowest_scale<Block>, highest_scale<Block>);
    // The minimum moves with the scale, so that the middle of the grid stays where it was fitted.
    const float min_below = std::floor(ratio(d * scale * fit.mean_code - fit.mean_weight, dmin));
    for (int min_up = 0; min_up < (Block::has_offset ? 2 : 1); ++min_up) {
      const float min = std::clamp(min_below + static_cast<float>(min_up), 0.0F, limit);
      const float error = error_of<Block>(weights, {d * scale, -(dmin * min)});
      if (error < least) {
        least = error;
        best = {static_cast<int>(scale), static_cast<int>(min)};
      }
    }
  }
  return best;
}

template <KBlock Block>
void encode_block(Weights weights, Block& block) {
  const auto group = [&](std::size_t j) { return weights.subspan(j * Block::group, Block::group); };
  std::array<Fit, Block::groups> fits;
  std::array<float, Block::groups> scales{};
  std::array<float, Block::groups> mins{};
  for (std::size_t j = 0; j < Block::groups; ++j) {
    fits[j] = fit_group<Block>(group(j));
    scales[j] = fits[j].scale;
    mins[j] = fits[j].min;
  }

  const Units units = choose_units(block, scales.data(), mins.data());
  std::array<GroupScale, Block::groups> settled;
  for (std::size_t j = 0; j < Block::groups; ++j) {
    settled[j] = settle_group<Block>(group(j), fits[j], units.d, units.dmin);
  }
  block.scales.put(settled.data());

  const auto grids = grids_of(block);
  std::array<std::uint8_t, Block::elements> codes{};
  for (std::size_t i = 0; i < Block::elements; ++i) {
    const auto round = Rounder<Block>::onto(grids[i / Block::group]);
    codes[i] = static_cast<std::uint8_t>(round(weights[i]) + Block::zero_code);
  }
  put_codes(block, codes.data());
}

}  // namespace weightcast::kernels::plain
