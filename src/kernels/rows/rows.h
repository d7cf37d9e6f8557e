#pragma once

// Encodes and decodes bands of whole rows. Each row is handled alone, so neither codes nor scales
// depend on how a tensor is cut into bands. Weights are always given and returned without rotation.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/kernels.h"
#include "kernels/rows/format.h"
#include "kernels/rows/grid.h"
#include "kernels/rows/planes.h"
#include "weightcast/loss.h"
#include "weightcast/workspace.h"

namespace weightcast::kernels {

/// The encoders refuse a weight that is larger once it is rotated, since rounding could overflow.
inline constexpr float largest_row_weight = 0x1p100F;

/// NVFP4's scale for a tensor whose largest magnitude is `peak`.
float nvfp4_tensor_scale(float peak);

/// Works on one band at a time and keeps a few rows of scratch, so each thread needs its own.
class RowCodec {
 public:
  explicit RowCodec(const RowFormat& format, const KernelSet& kernels = active_kernels());

  /// Searches for the scales with the least squared error. `importance` is null, or has a number
  /// for each column, from `least_importance` to 1. It is ignored in rotated rows, where all
  /// columns count the same. Returns false for NaN, infinity or a weight beyond
  /// `largest_row_weight`.
  [[nodiscard]] bool choose_scales(std::span<const float> weights, const float* importance,
                                   RowScales scales);

  /// Rounds finite weights to the nearest values that positive `scales` allow, and measures the
  /// error.
  Loss round(std::span<const float> weights, RowScales scales, std::byte* codes);

  /// Does both of the above in one pass. Returns nothing where `choose_scales` returns false.
  std::optional<Loss> encode(std::span<const float> weights, const float* importance,
                             RowScales scales, std::byte* codes);

  void decode(const std::byte* codes, RowScales scales, std::span<float> weights);

  /// Adds finite `changes` to the weights by moving codes, with the odds that make each right on
  /// average. The scales stay as they are. `first` is the index of the first weight in its tensor.
  void add_unbiased(std::uint64_t first, std::span<const float> changes, RowScales scales,
                    std::byte* codes);

 private:
  /// The scales of row `index` of a band, with those of its blocks copied to `block_scales_`.
  Row row_of(RowScales scales, std::size_t index);
  const float* padded_importance(const float* importance);
  /// Leaves row `index` of `weights` in `rotated_`, on which the functions below work.
  void rotate_row(std::span<const float> weights, std::size_t index);
  bool choose_row_scales(const float* importance, RowScales scales, std::size_t index);
  float search_row_scale(float peak, const float* importance);
  float fit_row(float scale, const float* importance);
  Loss round_row(const Row& row, const float* original, std::byte* codes);

  const KernelSet& kernels_;
  RowGrid grid_;
  RowKernels row_kernels_;
  RowPacking packing_;
  std::size_t columns_;
  /// The scratch rows are padded with zeros to this length, so that no kernel has a remainder.
  std::size_t padded_;
  Workspace workspace_;
  Scratch<float> rotated_;
  Scratch<float> restored_;
  Scratch<float> block_scales_;
  Scratch<std::uint8_t> codes_;
  std::vector<float> importance_;
};

}  // namespace weightcast::kernels
