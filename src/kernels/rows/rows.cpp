#include "kernels/rows/rows.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/plain/unbiased.h"

namespace weightcast::kernels {
namespace {

/// No scale of a row or a tensor is smaller, so that neither its inverse nor its product with a
/// block's scale leaves F32's normal range.
constexpr float least_row_scale = 0x1p-116F;

std::size_t padded_columns(const RowFormat& format) {
  const std::size_t step = format.block() > 32 ? 1 : 16 * std::max<std::size_t>(format.block(), 1);
  return (format.columns + step - 1) / step * step;
}

/// Whether most of a row's energy lies close to its peak, going by a sample. The rotation makes
/// such a row of one huge weight, or of a large mean.
bool is_flat(std::span<const float> row, float peak) {
  const float inverse = 1 / std::max(peak, least_row_scale);
  float near_peak = 0;
  float all = 0;
  for (std::size_t i = 0; i < row.size(); i += 13) {
    const float energy = (row[i] * inverse) * (row[i] * inverse);
    near_peak += energy > 0.6F ? energy : 0;
    all += energy;
  }
  return near_peak > 0.7F * all;
}

/// The search for a row's scale clips from none to `most` of its peak in even steps. Then it
/// halves the step a few times, and each time looks to either side of the best so far.
struct Clipping {
  float most = 0;
  int steps = 0;
  int halvings = 0;
};

Clipping clipping_to_try(const RowGrid& grid, std::span<const float> row, float peak) {
  // Blocks have scales of their own, but in a flat row all need the same, and E4M3 is coarse.
  if (grid.format.kind == RowKind::grouped) {
    return is_flat(row, peak) ? Clipping{0.075F, 10, 6} : Clipping{};
  }
  // Clipping a share s costs (s * top)^2 squared steps at the peak, and saves 2s / 12 in each
  // column. The search goes half as far again as the balance of the two.
  const float most = 1.5F * static_cast<float>(row.size()) / (12 * grid.top * grid.top);
  if (grid.format.kind == RowKind::int8) return {std::min(most, 0.09F), 3};
  return {std::min(most, 0.65F), 6, 2};
}

/// The codes that encoders use, in the order of their levels.
class CodeLadder {
 public:
  explicit CodeLadder(const RowGrid& grid) {
    for (unsigned code = 0; code < 1U << grid.format.bits(); ++code) {
      if (std::abs(grid.levels[code]) <= grid.top) {
        codes_.push_back(static_cast<std::uint8_t>(code));
      }
    }
    std::ranges::stable_sort(codes_, {}, [&](std::uint8_t code) { return grid.levels[code]; });
    for (int rank = 0; rank <= top(); ++rank) ranks_[codes_[rank]] = rank;
  }

  /// The code that `change` makes of `code`. `weight_of` gives the weight of any code.
  template <typename WeightOf>
  std::uint8_t moved(std::uint8_t code, float change, float chance,
                     const WeightOf& weight_of) const {
    const auto weight_at = [&](int rank) { return weight_of(codes_[rank]); };
    // Another writer's scale may be negative or zero, and its code may be NaN.
    const float rise = weight_at(top());
    if (rise == 0 || std::isnan(weight_of(code))) return code;
    const int rank =
        moved_rank(ranks_[code], top(), rise < 0 ? -change : change, chance, weight_at);
    return rank == ranks_[code] ? code : codes_[rank];
  }

 private:
  int top() const { return static_cast<int>(codes_.size()) - 1; }

  std::vector<std::uint8_t> codes_;
  std::array<int, 256> ranks_{};
};

}  // namespace

float nvfp4_tensor_scale(float peak) {
  // The peak is then E2M1's largest number times E4M3's.
  return peak == 0 ? 1 : std::max(peak / (6 * 448), least_row_scale);
}

RowCodec::RowCodec(const RowFormat& format, const KernelSet& kernels)
    : kernels_(kernels),
      grid_(format),
      row_kernels_(kernels.row_kernels(grid_)),
      packing_(
          row_packing(format.bits(), format.kind == RowKind::nvfp4 && format.high_nibble_first)),
      columns_(format.columns),
      padded_(padded_columns(format)),
      rotated_(workspace_, padded_),
      restored_(workspace_, padded_),
      block_scales_(workspace_, format.block() == 0 ? 0 : padded_ / format.block()),
      codes_(workspace_, padded_) {
  std::ranges::fill(rotated_.span().subspan(columns_), 0.0F);
  std::ranges::fill(codes_.span().subspan(columns_), 0);
  std::ranges::fill(block_scales_.span(), 1.0F);
}

bool RowCodec::choose_scales(std::span<const float> weights, const float* importance,
                             RowScales scales) {
  importance = padded_importance(importance);
  for (std::size_t index = 0; index * columns_ < weights.size(); ++index) {
    rotate_row(weights, index);
    if (!choose_row_scales(importance, scales, index)) return false;
  }
  return true;
}

Loss RowCodec::round(std::span<const float> weights, RowScales scales, std::byte* codes) {
  Loss loss;
  for (std::size_t index = 0; index * columns_ < weights.size(); ++index) {
    rotate_row(weights, index);
    loss += round_row(row_of(scales, index), &weights[index * columns_],
                      codes + index * grid_.format.bytes_per_row());
  }
  return loss;
}

std::optional<Loss> RowCodec::encode(std::span<const float> weights, const float* importance,
                                     RowScales scales, std::byte* codes) {
  importance = padded_importance(importance);
  Loss loss;
  for (std::size_t index = 0; index * columns_ < weights.size(); ++index) {
    rotate_row(weights, index);
    if (!choose_row_scales(importance, scales, index)) return std::nullopt;
    loss += round_row(row_of(scales, index), &weights[index * columns_],
                      codes + index * grid_.format.bytes_per_row());
  }
  return loss;
}

void RowCodec::decode(const std::byte* codes, RowScales scales, std::span<float> weights) {
  for (std::size_t index = 0; index * columns_ < weights.size(); ++index) {
    packing_.unpack(codes + index * grid_.format.bytes_per_row(), columns_, codes_.data());
    row_kernels_.decode(row_of(scales, index), codes_.data(), restored_.data());
    kernels_.rotate(restored_.data(), &weights[index * columns_], columns_, grid_.format.rotation);
  }
}

void RowCodec::add_unbiased(std::uint64_t first, std::span<const float> changes, RowScales scales,
                            std::byte* codes) {
  const CodeLadder ladder(grid_);
  for (std::size_t index = 0; index * columns_ < changes.size(); ++index) {
    const Row row = row_of(scales, index);
    std::byte* packed = codes + index * grid_.format.bytes_per_row();
    rotate_row(changes, index);
    packing_.unpack(packed, columns_, codes_.data());
    for (std::size_t i = 0; i < columns_; ++i) {
      const float change = rotated_.data()[i];
      const float block_scale = row.block_scale_at(i);
      codes_.data()[i] = ladder.moved(
          codes_.data()[i], change, draw(first++, change),
          [&](std::uint8_t code) { return grid_.weight_of(code, block_scale, row.scale); });
    }
    packing_.pack(codes_.data(), columns_, packed);
  }
}

Row RowCodec::row_of(RowScales scales, std::size_t index) {
  const RowFormat& format = grid_.format;
  const std::size_t blocks = format.blocks_per_row();
  if (blocks != 0) std::copy_n(scales.of_blocks + index * blocks, blocks, block_scales_.data());
  return {grid_, padded_, format.has_row_scales() ? scales.of_rows[index] : format.tensor_scale,
          block_scales_.data()};
}

const float* RowCodec::padded_importance(const float* importance) {
  if (importance == nullptr || grid_.format.rotation != 1) return nullptr;
  importance_.assign(importance, importance + columns_);
  importance_.resize(padded_);
  return importance_.data();
}

void RowCodec::rotate_row(std::span<const float> weights, std::size_t index) {
  kernels_.rotate(&weights[index * columns_], rotated_.data(), columns_, grid_.format.rotation);
}

bool RowCodec::choose_row_scales(const float* importance, RowScales scales, std::size_t index) {
  const RowFormat& format = grid_.format;
  const float peak = kernels_.peak(rotated_.data(), padded_);
  if (std::isnan(peak) || peak > largest_row_weight) return false;
  float scale = format.tensor_scale;
  if (format.has_row_scales()) {
    scale = search_row_scale(peak, importance);
    scales.of_rows[index] = scale;
  }
  if (const std::size_t blocks = format.blocks_per_row(); blocks != 0) {
    fit_row(scale, importance);
    std::copy_n(block_scales_.data(), blocks, scales.of_blocks + index * blocks);
  }
  return true;
}

float RowCodec::search_row_scale(float peak, const float* importance) {
  const Clipping clipping = clipping_to_try(grid_, rotated_.span().first(columns_), peak);
  const float top = grid_.format.kind == RowKind::grouped ? largest_int8 : grid_.top;
  const auto scale_for = [&](float kept) { return std::max(peak * kept / top, least_row_scale); };
  if (clipping.steps == 0) return scale_for(1);
  float best = 1;
  float least_error = std::numeric_limits<float>::infinity();
  const auto try_keeping = [&](float kept) {
    const float error = kept * kept * fit_row(scale_for(kept), importance);
    if (error < least_error) {
      least_error = error;
      best = kept;
    }
  };
  float step = clipping.most / static_cast<float>(clipping.steps);
  for (int k = 0; k <= clipping.steps; ++k) try_keeping(1 - step * static_cast<float>(k));
  for (int k = 0; k < clipping.halvings; ++k) {
    step /= 2;
    for (const float kept : {best - step, best + step}) try_keeping(kept);
  }
  return scale_for(best);
}

float RowCodec::fit_row(float scale, const float* importance) {
  return row_kernels_.fit({grid_, padded_, scale, block_scales_.data()}, rotated_.data(),
                          importance);
}

Loss RowCodec::round_row(const Row& row, const float* original, std::byte* codes) {
  row_kernels_.round(row, rotated_.data(), codes_.data());
  packing_.pack(codes_.data(), columns_, codes);
  row_kernels_.decode(row, codes_.data(), restored_.data());
  kernels_.rotate(restored_.data(), restored_.data(), columns_, grid_.format.rotation);
  return kernels_.compare(original, restored_.data(), columns_);
}

}  // namespace weightcast::kernels
