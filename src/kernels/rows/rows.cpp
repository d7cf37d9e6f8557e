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

/// The codes that encoders use, in the order of their levels.
class CodeLadder {
 public:
  explicit CodeLadder(const RowGrid& grid) {
    for (unsigned code = 0; code < 1U << grid.format.bits(); ++code) {
      if (std::abs(grid.levels[code]) <= grid.top)
        codes_.push_back(static_cast<std::uint8_t>(code));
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
  if (format.block() == 0) {
    scales.of_rows[index] = search_row_scale(peak, importance);
    return true;
  }
  float scale = format.tensor_scale;
  if (format.has_row_scales()) {
    scale = std::max(peak / largest_int8, least_row_scale);
    scales.of_rows[index] = scale;
  }
  row_kernels_.choose_block_scales({grid_, padded_, scale, block_scales_.data()}, rotated_.data(),
                                   importance);
  const std::size_t blocks = format.blocks_per_row();
  std::copy_n(block_scales_.data(), blocks, scales.of_blocks + index * blocks);
  return true;
}

/// Clipping a share s of the peak costs (s * top)^2 squared steps, and saves 2s / 12 in each
/// column. The search goes half as far again as the balance of the two, and starts with no
/// clipping.
float RowCodec::search_row_scale(float peak, const float* importance) const {
  const bool is_int8 = grid_.format.kind == RowKind::int8;
  const int tries = is_int8 ? 4 : 14;
  const float balance = static_cast<float>(columns_) / (12 * grid_.top * grid_.top);
  const float reach = std::min(1.5F * balance, is_int8 ? 0.09F : 0.65F);
  float best = 0;
  float least_error = std::numeric_limits<float>::infinity();
  for (int k = 0; k < tries; ++k) {
    const float kept = 1 - reach * static_cast<float>(k) / static_cast<float>(tries - 1);
    const float scale = std::max(peak * kept / grid_.top, least_row_scale);
    const float error =
        kept * kept *
        row_kernels_.error({grid_, padded_, scale, nullptr}, rotated_.data(), importance);
    if (error < least_error) {
      least_error = error;
      best = scale;
    }
  }
  return best;
}

Loss RowCodec::round_row(const Row& row, const float* original, std::byte* codes) {
  row_kernels_.round(row, rotated_.data(), codes_.data());
  packing_.pack(codes_.data(), columns_, codes);
  row_kernels_.decode(row, codes_.data(), restored_.data());
  kernels_.rotate(restored_.data(), restored_.data(), columns_, grid_.format.rotation);
  return kernels_.compare(original, restored_.data(), columns_);
}

}  // namespace weightcast::kernels
