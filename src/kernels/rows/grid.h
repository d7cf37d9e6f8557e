#pragma once

// What the codes of a row format stand for, and the kernels that work on one row of them.

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include "kernels/minifloat.h"
#include "kernels/rows/format.h"

namespace weightcast::kernels {

/// Grouped rows are multiplied as INT8, so their scaled levels are whole numbers up to this.
inline constexpr float largest_int8 = 127;

/// Adding this and taking it away again rounds a small number to a whole one, with ties to even.
inline constexpr float whole_rounder = 0x1.8p23F;

// These call their largest code NaN, which makes `narrow` saturate. They cannot be widened.
inline constexpr Minifloat saturating_e2m1{4, 1, 1, Minifloat::Specials::nan_only, 0x7};
inline constexpr Minifloat saturating_e4m3{8, 3, 7, Minifloat::Specials::nan_only, 0x7E};

/// The tables of one format, worked out once for all rows.
struct RowGrid {
  explicit RowGrid(const RowFormat& row_format);

  RowFormat format;
  /// The value of each code before any scale.
  std::array<float, 256> levels{};
  /// The largest magnitude among the levels that encoders use. Like comfy-kitchen's, they leave out
  /// the lowest code of evenly spaced levels, which has no counterpart above zero.
  float top = 0;
  /// The search for a block's scale starts at the E4M3 number that takes `top` closest to the
  /// block's peak, and tries those from `first_try` to `last_try` codes above it.
  int first_try = 0;
  int last_try = 0;
  /// A codebook's inner levels as a binary search tree: node n has the children 2n and 2n + 1.
  /// Nodes without a level are infinite, and a whole vector can be loaded from any node.
  std::array<float, 32> tree{};

  bool has_codebook() const { return format.kind == RowKind::grouped && format.bits() <= 4; }

  float weight_of(std::uint8_t code, float block_scale, float row_scale) const {
    if (format.kind != RowKind::grouped) return levels[code] * (block_scale * row_scale);
    const float level = std::clamp(levels[code] * block_scale, -largest_int8, largest_int8);
    return (level + whole_rounder - whole_rounder) * row_scale;
  }
};

/// MXFP8's best scale is the least power of two that brings `peak` within 464, which still rounds
/// to E4M3's largest number. A larger one has the same steps, and a smaller one would clip.
inline float mxfp8_scale(float peak) {
  constexpr std::uint32_t carry = std::bit_cast<std::uint32_t>(512 - 0x1p-15F) -  //
                                  std::bit_cast<std::uint32_t>(464.0F);
  const auto exponent = static_cast<int>((std::bit_cast<std::uint32_t>(peak) + carry) >> 23) - 127;
  return power_of_two(std::max(exponent - 8, -126));
}

/// One row's scales. `scale` is the tensor's in NVFP4 and 1 in MXFP8.
struct Row {
  const RowGrid& grid;
  std::size_t columns;
  float scale;
  float* block_scales;

  float block_scale_at(std::size_t column) const {
    return grid.format.block() == 0 ? 1 : block_scales[column / grid.format.block()];
  }
};

/// These take rotated weights and a byte for each code, and `importance` may be null. A row has a
/// multiple of 16 columns, and of 16 blocks if those are no longer than 32.
struct RowKernels {
  /// Chooses the scales of the row's blocks, if it has any, and returns the squared error in units
  /// of the row's scale. MXFP8 has nothing to weigh, and returns 0.
  float (*fit)(const Row& row, const float* weights, const float* importance);
  void (*round)(const Row& row, const float* weights, std::uint8_t* codes);
  void (*decode)(const Row& row, const std::uint8_t* codes, float* weights);
};

/// `RowKernels::fit` adds the error of block i, or without blocks of column i, to partial sum
/// i % 16, which fixes the order of additions.
struct ErrorSums : std::array<float, 16> {
  float total() const { return std::accumulate(begin(), end(), 0.0F); }
};

}  // namespace weightcast::kernels
