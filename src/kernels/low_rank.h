#pragma once

// Adds the product of two thin matrices to a third: the arguments, and the plain kernel.

#include <cstddef>

namespace weightcast::kernels {

/// out += scale * (left · right), on rectangles of row-major matrices. Each sum runs over the rank
/// in order, from zero, and is scaled last.
struct LowRankUpdate {
  const float* left;
  std::size_t left_stride;
  const float* right;
  std::size_t right_stride;
  float* out;
  std::size_t out_stride;
  std::size_t rows;
  std::size_t rank;
  std::size_t columns;
  float scale = 1;
};

inline void update_one_by_one(const LowRankUpdate& update, std::size_t first_column) {
  for (std::size_t row = 0; row < update.rows; ++row) {
    for (std::size_t column = first_column; column < update.columns; ++column) {
      float sum = 0;
      for (std::size_t k = 0; k < update.rank; ++k) {
        sum += update.left[row * update.left_stride + k] *
               update.right[k * update.right_stride + column];
      }
      update.out[row * update.out_stride + column] += update.scale * sum;
    }
  }
}

}  // namespace weightcast::kernels
