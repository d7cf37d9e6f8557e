#include "kernels/plain/rows.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

namespace weightcast::kernels::plain {
namespace {

/// The code nearest to a weight, and how far its value lies to either side of that weight.
struct NearestCode {
  int code;
  float miss;
};

float whole_number(float value) { return value + whole_rounder - whole_rounder; }

/// Grouped levels are rounded once they are scaled, which can change which of two is the nearer.
NearestCode nearer_of(const RowGrid& grid, int lower_code, float weight, float scale) {
  const float lower = whole_number(std::max(grid.levels[lower_code] * scale, -largest_int8));
  const float upper = whole_number(std::min(grid.levels[lower_code + 1] * scale, largest_int8));
  return {lower_code + (upper - weight < weight - lower ? 1 : 0),
          std::min(weight - lower, upper - weight)};
}

/// The code of the level below `place`, but never the highest code.
int code_below(const RowGrid& grid, float place) {
  if (!grid.has_codebook()) {
    return static_cast<int>(whole_number(std::clamp(place - 0.5F, -grid.top, grid.top - 1)) +
                            grid.top + 1);
  }
  const auto inner = std::span(grid.levels).subspan(1, (1U << grid.format.bits()) - 2);
  return static_cast<int>(std::ranges::upper_bound(inner, place) - inner.begin());
}

/// `weight` is in units of the row's scale, and `scale` is its block's.
NearestCode nearest_code(const RowGrid& grid, float weight, float scale) {
  const float place = weight * (1 / scale);
  if (grid.format.kind == RowKind::grouped) {
    return nearer_of(grid, code_below(grid, place), weight, scale);
  }
  int code = 0;
  if (grid.format.kind == RowKind::nvfp4) {
    code = narrow<saturating_e2m1>(place);
  } else if (grid.format.kind == RowKind::mxfp8) {
    code = narrow<saturating_e4m3>(place);
  } else {
    const float level = whole_number(std::clamp(place, -grid.top, grid.top));
    code = static_cast<int>(level) & ((1 << grid.format.bits()) - 1);
  }
  return {code, weight - grid.levels[code] * scale};
}

float error_at(const Row& row, const float* weights, const float* importance, std::size_t column,
               float block_scale) {
  const float miss = nearest_code(row.grid, weights[column] * (1 / row.scale), block_scale).miss;
  return importance == nullptr ? miss * miss : miss * miss * importance[column];
}

/// Returns the error of the block that starts at `first`.
float search_block_scale(const Row& row, const float* weights, const float* importance,
                         std::size_t first, float peak) {
  const std::size_t block = row.grid.format.block();
  const int start = narrow<saturating_e4m3>(peak * (1 / row.scale) / row.grid.top);
  float best = 1;
  float least_error = std::numeric_limits<float>::infinity();
  for (int k = row.grid.first_try; k <= row.grid.last_try; ++k) {
    const int code = std::clamp<int>(start + k, 1, saturating_e4m3.overflow());
    const float scale = widen<e4m3>(static_cast<std::uint8_t>(code));
    float error = 0;
    for (std::size_t i = first; i < first + block; ++i) {
      error += error_at(row, weights, importance, i, scale);
    }
    if (error < least_error) {
      least_error = error;
      best = scale;
    }
  }
  row.block_scales[first / block] = best;
  return least_error;
}

float fit_row(const Row& row, const float* weights, const float* importance) {
  const std::size_t block = row.grid.format.block();
  ErrorSums sums{};
  if (block == 0) {
    for (std::size_t i = 0; i < row.columns; ++i) {
      sums[i % sums.size()] += error_at(row, weights, importance, i, 1);
    }
    return sums.total();
  }
  for (std::size_t first = 0; first < row.columns; first += block) {
    float peak = 0;
    for (std::size_t i = first; i < first + block; ++i) peak = std::max(peak, std::abs(weights[i]));
    if (row.grid.format.kind == RowKind::mxfp8) {
      row.block_scales[first / block] = mxfp8_scale(peak);
    } else {
      sums[first / block % sums.size()] +=
          search_block_scale(row, weights, importance, first, peak);
    }
  }
  return sums.total();
}

void round_row(const Row& row, const float* weights, std::uint8_t* codes) {
  for (std::size_t i = 0; i < row.columns; ++i) {
    codes[i] = static_cast<std::uint8_t>(
        nearest_code(row.grid, weights[i] * (1 / row.scale), row.block_scale_at(i)).code);
  }
}

void decode_row(const Row& row, const std::uint8_t* codes, float* weights) {
  for (std::size_t i = 0; i < row.columns; ++i) {
    weights[i] = row.grid.weight_of(codes[i], row.block_scale_at(i), row.scale);
  }
}

}  // namespace

/// The matrix is a Kronecker power of the 4 x 4 one that has -1/2 on its anti-diagonal and 1/2
/// elsewhere, so it can be applied one factor at a time.
void rotate(const float* in, float* out, std::size_t count, std::size_t size) {
  if (in != out) std::copy_n(in, count, out);
  for (std::size_t stride = 1; stride < size; stride *= 4) {
    for (std::size_t start = 0; start < count; start += 4 * stride) {
      for (float* x = out + start; x < out + start + stride; ++x) {
        const std::array four{x[0], x[stride], x[2 * stride], x[3 * stride]};
        const float half_sum = ((four[0] + four[3]) + (four[1] + four[2])) * 0.5F;
        for (std::size_t k = 0; k < 4; ++k) x[k * stride] = half_sum - four[3 - k];
      }
    }
  }
}

void look_up_nibbles(const std::byte* in, const float* table, bool high_first, float* out,
                     std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    const bool is_high = (i % 2 == 0) == high_first;
    out[i] = table[std::to_integer<int>(in[i / 2] >> (is_high ? 4 : 0)) & 15];
  }
}

RowKernels row_kernels(const RowGrid& /*grid*/) { return {fit_row, round_row, decode_row}; }

}  // namespace weightcast::kernels::plain
