#pragma once

// The search for a block's scales, which minimises weighted squared error:
//
//  1. Fit each group. For every trial, round the weights to codes, then solve for the scale (and
//     offset) that suit those codes best. Keep the best fit. A block of one group stores it.
//  2. Choose the block's units, `d` (and `dmin`), so that the largest fit is just reachable.
//  3. For each group try the integer scales (and minimums) around its fit, and keep the pair whose
//     true error, with the weights rounded afresh, is least.
//  4. If the effort says so, repeat steps 2 and 3 with other units, and last with those that suit
//     the best integers and codes so far.
//
// Without an importance matrix all weights count alike. ggml counts the large ones more, but that
// made the output of trained models worse, and the more so the more they were favoured.
//
// This file holds what concerns whole blocks. What touches every weight is a `GroupSearch`, of
// which there is a plain one and a vector one.

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <limits>
#include <span>

#include "kernels/blocks.h"
#include "kernels/effort.h"

namespace weightcast::kernels {

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr float largest_half = 65504;

/// Far below anything that F16 scales can express. Divisors this small count as zero, which keeps
/// infinities, and so NaNs, out of the search.
inline constexpr float negligible = 1e-15F;

/// A later trial must win by this share of the group's energy. Fits that are equally good differ by
/// rounding noise, and picking among them at random scatters the scales of like groups.
inline constexpr float winning_margin = 0x1p-20F;

/// No weight counts for less than this share of the most important in its group. A column that
/// calibration never excited would otherwise be free to take any value.
inline constexpr float least_share = 0x1p-10F;

/// A variance of codes below this share of their squares is rounding noise: all codes are equal.
inline constexpr float flat_variance = 0x1p-19F;

/// A block whose error is below this share of its energy has weights that lie on a grid. What error
/// it has comes from rounding its scales, and other units may round better.
inline constexpr float nearly_exact = 0x1p-15F;

/// Q8_0 keeps to ±127, as ggml's encoder does and so its kernels may assume.
template <typename Block>
inline constexpr float lowest_step = std::same_as<Block, Q8_0> ? -127 : -Block::zero_code;
template <typename Block>
inline constexpr float highest_step = Block::top_code - Block::zero_code;

template <KBlock Block>
inline constexpr float scale_limit = decltype(Block::scales)::scale_limit;
template <KBlock Block>
inline constexpr float lowest_scale = Block::has_offset ? 0 : -scale_limit<Block>;
template <KBlock Block>
inline constexpr float highest_scale = scale_limit<Block> - (Block::has_offset ? 0 : 1);

/// Halfway between each level of the IQ4 types and the next.
inline constexpr auto level_bounds = [] {
  std::array<float, iq4_levels.size() - 1> bounds{};
  for (std::size_t k = 0; k < bounds.size(); ++k) {
    bounds[k] = static_cast<float>(iq4_levels[k] + iq4_levels[k + 1]) / 2;
  }
  return bounds;
}();

// In these, `Groups` is the number of groups searched at once, and each array has one number for
// each. Sums and means are weighted.

template <std::size_t Groups>
struct Totals {
  std::array<float, Groups> importance, mean, energy;
};

/// A group's weights are about scale * step - min.
template <std::size_t Groups>
struct Grids {
  std::array<float, Groups> scale, min;
};

template <std::size_t Groups>
struct Fits : Grids<Groups> {
  /// A step, and the value that it should stand for whichever scale is taken in the end.
  std::array<float, Groups> pivot_step, pivot_value;
};

/// Integer scales and minimums.
template <std::size_t Groups>
struct Settled : Grids<Groups> {
  std::array<float, Groups> error;
};

template <std::size_t Groups>
struct StepSums {
  std::array<float, Groups> steps, squares, products;
};

/// The nearest value that F16 holds, and never -0, whose sign would depend on the instruction set.
inline float stored_half(float value) {
  return Half(std::clamp(value, -largest_half, largest_half)).value() + 0.0F;
}

/// The F16 unit in which the fit of largest magnitude comes to `steps`.
inline float unit_for(std::span<const float> fits, float steps) {
  float extreme = 0;
  for (const float fit : fits) extreme = std::abs(fit) > std::abs(extreme) ? fit : extreme;
  const float unit = extreme / steps;
  float magnitude = std::abs(unit);
  // The lowest subnormals are so coarse that rounding down puts the largest groups out of reach.
  if (magnitude < 0x1p-19F) magnitude = std::ceil(magnitude * 0x1p24F) * 0x1p-24F;
  return stored_half(std::copysign(magnitude, unit));
}

/// Steps 2 to 4, for the blocks that one `GroupSearch` holds. No block's result depends on another.
template <KBlock Block, typename GroupSearch>
class UnitSearch {
 public:
  UnitSearch(const GroupSearch& search, const Effort& effort) : search_(search) {
    const Fits<groups> fits = search.fit(effort.trials);
    const auto attempt_with = [&](Slack slack) {
      return attempt(fits, units_for(fits, slack), effort.radius);
    };
    best_ = attempt_with({0, 0});
    for (std::size_t b = 0; b < blocks; ++b) {
      const float error = sum_over(b, best_.settled.error);
      const float energy = sum_over(b, search.totals().energy);
      is_open_[b] = error > 0 && (effort.retries_all || error < nearly_exact * energy);
    }
    if (std::ranges::count(is_open_, true) == 0) return;
    for (const Slack slack : effort.retries) keep_better(attempt_with(slack));
    keep_better(refitted());
  }

  void write(Block* out) const {
    for (std::size_t b = 0; b < blocks; ++b) {
      const std::size_t first = b * Block::groups;
      out[b].d = Half(best_.units.scale[first]);
      if constexpr (Block::has_offset) out[b].dmin = Half(best_.units.min[first]);
      std::array<GroupScale, Block::groups> integers;
      for (std::size_t j = 0; j < Block::groups; ++j) {
        integers[j] = {static_cast<int>(best_.settled.scale[first + j]),
                       static_cast<int>(best_.settled.min[first + j])};
      }
      out[b].scales.put(integers.data());
    }
    search_.write_codes(grids_in(best_.units), out);
  }

 private:
  static constexpr std::size_t blocks = GroupSearch::blocks;
  static constexpr std::size_t groups = blocks * Block::groups;
  using PerGroup = std::array<float, groups>;

  struct Attempt {
    Grids<groups> units;  ///< Each block's `d` and `dmin`, repeated for its groups.
    Settled<groups> settled;
  };

  template <typename Values>
  static auto of_block(std::size_t b, Values& values) {
    return std::span(values).subspan(b * Block::groups).template first<Block::groups>();
  }

  static float sum_over(std::size_t b, const PerGroup& values) {
    float sum = 0;
    for (const float value : of_block(b, values)) sum += value;
    return sum;
  }

  static Grids<groups> units_for(const Fits<groups>& fits, Slack slack) {
    constexpr float limit = scale_limit<Block>;
    // The negative side of a signed scale has one integer more.
    const float steps = Block::has_offset ? limit - slack.scale : slack.scale - limit;
    Grids<groups> units;
    for (std::size_t b = 0; b < blocks; ++b) {
      std::ranges::fill(of_block(b, units.scale), unit_for(of_block(b, fits.scale), steps));
      std::ranges::fill(of_block(b, units.min),
                        Block::has_offset ? unit_for(of_block(b, fits.min), limit - slack.min) : 0);
    }
    return units;
  }

  /// What the best integers so far come to in these units.
  Grids<groups> grids_in(const Grids<groups>& units) const {
    Grids<groups> grids;
    for (std::size_t j = 0; j < groups; ++j) {
      grids.scale[j] = units.scale[j] * best_.settled.scale[j];
      grids.min[j] = units.min[j] * best_.settled.min[j];
    }
    return grids;
  }

  Attempt attempt(const Fits<groups>& fits, const Grids<groups>& units, int radius) const {
    return {units, search_.settle(fits, units, radius)};
  }

  void keep_better(const Attempt& other) {
    for (std::size_t b = 0; b < blocks; ++b) {
      if (!is_open_[b] || sum_over(b, other.settled.error) >= sum_over(b, best_.settled.error)) {
        continue;
      }
      for (std::size_t j = b * Block::groups; j < (b + 1) * Block::groups; ++j) {
        best_.units.scale[j] = other.units.scale[j];
        best_.units.min[j] = other.units.min[j];
        best_.settled.scale[j] = other.settled.scale[j];
        best_.settled.min[j] = other.settled.min[j];
        best_.settled.error[j] = other.settled.error[j];
      }
    }
  }

  /// Least squares for the two units, with the integers and the codes held.
  Attempt refitted() const {
    const StepSums<groups> sums = search_.sums(grids_in(best_.units));
    const Totals<groups>& totals = search_.totals();
    Grids<groups> units;
    for (std::size_t b = 0; b < blocks; ++b) {
      // Inner products of what `d` multiplies (s), what `dmin` does (m), and the weights (x).
      double ss = 0;
      double sm = 0;
      double mm = 0;
      double sx = 0;
      double mx = 0;
      for (std::size_t j = b * Block::groups; j < (b + 1) * Block::groups; ++j) {
        const double scale = best_.settled.scale[j];
        const double min = best_.settled.min[j];
        ss += scale * scale * sums.squares[j];
        sm += scale * min * sums.steps[j];
        mm += min * min * totals.importance[j];
        sx += scale * sums.products[j];
        mx += min * totals.importance[j] * totals.mean[j];
      }
      const double determinant = ss * mm - sm * sm;
      float dmin = best_.units.min[b * Block::groups];
      if (determinant > flat_variance * ss * mm) {
        dmin = stored_half(static_cast<float>((sm * sx - ss * mx) / determinant));
      }
      const float d = ss > 0 ? stored_half(static_cast<float>((sx + sm * dmin) / ss)) : 0;
      std::ranges::fill(of_block(b, units.scale), d);
      std::ranges::fill(of_block(b, units.min), dmin);
    }
    Fits<groups> held{grids_in(units), {}, {}};
    for (std::size_t j = 0; j < groups; ++j) held.pivot_value[j] = -held.min[j];
    return attempt(held, units, 1);
  }

  const GroupSearch& search_;
  Attempt best_;
  std::array<bool, blocks> is_open_;
};

/// Encodes the blocks that `search` holds.
template <typename Block, typename GroupSearch>
void search_blocks(const GroupSearch& search, const Effort& effort, Block* out) {
  if constexpr (KBlock<Block>) {
    UnitSearch<Block, GroupSearch>(search, effort).write(out);
  } else {
    const auto fits = search.fit(effort.trials);
    for (std::size_t b = 0; b < GroupSearch::blocks; ++b) {
      out[b].d = Half(fits.scale[b]);
      if constexpr (Block::has_offset) out[b].m = Half(0 - fits.min[b]);
    }
    search.write_codes(fits, out);
  }
}

}  // namespace weightcast::kernels
