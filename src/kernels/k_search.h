#pragma once

// What the plain and the vector encoder of K blocks share. Both minimise squared error like this:
//
//  1. Fit each group. For every trial below, round the weights to codes, then solve for the scale
//     (and offset) that suit those codes best. Keep the best fit.
//  2. Choose the block's `d` (and `dmin`) so that the largest fit is just reachable.
//  3. For each group try the integer scales (and minimums) on either side of its fit, and keep
//     the pair whose true error, with the weights rounded afresh, is least.
//
// The trials were picked one at a time from a fine grid, each for the most error removed on a
// blend of T5, Gaussian, Student-t and uniform weights. The first two of each list are there for
// weights that already lie on a grid, with an even or an odd number of levels.

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "kernels/blocks.h"

namespace weightcast::kernels {

/// A trial for groups with an offset: the codes at which their lowest and highest weight land.
struct Span {
  float low;
  float high;
};

/// For groups without an offset a trial is one number: where the weight of largest magnitude lands,
/// counted from the zero code. The negative side is used because it has one code more.
template <typename Block>
inline constexpr auto trials = nullptr;

// clang-format off
template <>
inline constexpr auto trials<Q2_K> = std::to_array<Span>({
    {0, 3}, {0, 2}, {-0.5F, 3.4F}, {-0.1F, 3.6F}, {-0.5F, 3}, {-0.2F, 3.4F}, {-0.6F, 2.8F}});
template <>
inline constexpr auto trials<Q4_K> = std::to_array<Span>({
    {0, 15}, {0, 14}, {-0.4F, 14.9F}, {0.1F, 15.4F}, {-0.3F, 15.4F}, {-0.6F, 14.8F},
    {-0.4F, 15.2F}, {0.2F, 15.5F}, {0.2F, 14.2F}});
template <>
inline constexpr auto trials<Q5_K> = std::to_array<Span>({
    {0, 31}, {0, 30}, {-0.3F, 30.8F}, {0.2F, 31.3F}, {0.1F, 30.2F}, {-0.2F, 31.3F},
    {-0.3F, 30}, {-0.2F, 30.9F}, {0.2F, 31}});
template <>
inline constexpr auto trials<Q3_K> = std::to_array<float>({-4, -3, -4.5F, -3.7F, -3.3F});
template <>
inline constexpr auto trials<Q6_K> = std::to_array<float>({
    -32, -31, -30, -29, -28, -27, -32.4F, -26, -31.7F});
// clang-format on

/// Far below anything that F16 scales can express. Divisors this small count as zero, which keeps
/// infinities, and so NaNs, out of the search.
inline constexpr float negligible = 1e-15F;

/// A later trial must win by this share of the group's energy. Fits that are equally good differ by
/// rounding noise, and picking among them at random scatters the scales of like groups.
inline constexpr float winning_margin = 0x1p-20F;

template <KBlock Block>
inline constexpr float scale_limit = decltype(Block::scales)::scale_limit;
template <KBlock Block>
inline constexpr float lowest_scale = Block::has_offset ? 0 : -scale_limit<Block>;
template <KBlock Block>
inline constexpr float highest_scale = scale_limit<Block> - (Block::has_offset ? 0 : 1);

/// The F16 unit in which the fit of largest magnitude comes to `steps`.
inline Half unit_for(std::span<const float> fits, float steps) {
  float extreme = 0;
  for (const float fit : fits) extreme = std::abs(fit) > std::abs(extreme) ? fit : extreme;
  if (extreme == 0) return Half(0);
  const float unit = extreme / steps;
  float magnitude = std::min(std::abs(unit), 65504.0F);
  // The lowest subnormals are so coarse that rounding down puts the largest groups out of reach.
  if (magnitude < 0x1p-19F) magnitude = std::ceil(magnitude * 0x1p24F) * 0x1p-24F;
  return Half(std::copysign(magnitude, unit));
}

struct Units {
  float d = 0;
  float dmin = 0;
};

/// Step 2: stores the block's units, given the fitted scale and minimum of each of its groups.
template <KBlock Block>
Units choose_units(Block& block, const float* scales, const float* mins) {
  if constexpr (Block::has_offset) {
    block.d = unit_for({scales, Block::groups}, scale_limit<Block>);
    block.dmin = unit_for({mins, Block::groups}, scale_limit<Block>);
    return {block.d.value(), block.dmin.value()};
  } else {
    block.d = unit_for({scales, Block::groups}, -scale_limit<Block>);
    return {block.d.value()};
  }
}

}  // namespace weightcast::kernels
