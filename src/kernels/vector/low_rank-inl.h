// The product of two thin matrices, added to a third.

/// A tile of sums stays in registers while the rank is walked.
template <std::size_t Rows, std::size_t Vectors>
HWY_INLINE void update_tile(const LowRankUpdate& update, std::size_t row, std::size_t column) {
  struct Sum {
    Floats value = hn::Zero(floats);
  };
  std::array<Sum, Rows * Vectors> sums{};
  const float* left = update.left + row * update.left_stride;
  const float* right = update.right + column;
  for (std::size_t k = 0; k < update.rank; ++k, right += update.right_stride) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < Rows; ++i) {
      const Floats factor = all(left[i * update.left_stride + k]);
#pragma GCC unroll 4
      for (std::size_t j = 0; j < Vectors; ++j) {
        Floats& sum = sums[i * Vectors + j].value;
        sum = sum + factor * load_floats(right + j * lanes);
      }
    }
  }
#pragma GCC unroll 16
  for (std::size_t t = 0; t < sums.size(); ++t) {
    float* out =
        update.out + (row + t / Vectors) * update.out_stride + column + t % Vectors * lanes;
    store_floats(load_floats(out) + all(update.scale) * sums[t].value, out);
  }
}

/// Goes down each strip of columns, whose part of the right factor stays in the first-level cache.
/// Returns the first column that is left.
template <std::size_t Vectors>
HWY_INLINE std::size_t update_strips(const LowRankUpdate& update, std::size_t column) {
  constexpr std::size_t tile_rows = 4;
  for (; column + Vectors * lanes <= update.columns; column += Vectors * lanes) {
    std::size_t row = 0;
    for (; row + tile_rows <= update.rows; row += tile_rows) {
      update_tile<tile_rows, Vectors>(update, row, column);
    }
    for (; row < update.rows; ++row) update_tile<1, Vectors>(update, row, column);
  }
  return column;
}

HWY_NOINLINE void add_product(const LowRankUpdate& update) {
  // AVX-512 has twice the registers.
  constexpr std::size_t widest = lanes == 16 ? 4 : 2;
  update_one_by_one(update, update_strips<1>(update, update_strips<widest>(update, 0)));
}
