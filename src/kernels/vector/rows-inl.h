// Searches for the scales of a row, rounds it and decodes it.

HWY_NOINLINE float error_of_row(const Row& row, const float* weights, const float* importance) {
  const IntegerLevels levels(row.grid);
  const Floats inverse = all(1 / row.scale);
  constexpr std::size_t vectors = ErrorSums().size() / lanes;
  // The braces avoid an implicit constructor, which GCC would not compile for NEON.
  std::array<Floats, vectors> partials{};
  partials.fill(hn::Zero(floats));
  for (std::size_t i = 0; i < row.columns;) {
    for (Floats& partial : partials) {
      const Floats miss = levels.miss(load_floats(weights + i) * inverse);
      const Floats error = miss * miss;
      partial = partial + (importance == nullptr ? error : error * load_floats(importance + i));
      i += lanes;
    }
  }
  ErrorSums sums;
  for (std::size_t k = 0; k < vectors; ++k) store_floats(partials[k], &sums[k * lanes]);
  return sums.total();
}

template <std::size_t Size>
struct RowBlock {
  static constexpr std::size_t elements = Size;
  static constexpr std::size_t group = Size;
};

/// As many blocks as there are lanes, one in each.
template <std::size_t Size>
using RowBatch = Batch<RowBlock<Size>, Size * lanes>;

/// Stores the best scale of each block, and returns its error.
template <std::size_t Size, typename Levels>
HWY_INLINE Floats search_batch(const RowGrid& grid, const RowBatch<Size>& weights,
                               const RowBatch<Size>* importance, Floats peak, float* scales) {
  const Levels levels(grid);
  const Ints start = narrow_lanes<saturating_e4m3>(peak / all(grid.top));
  Floats best = all(1);
  Floats least_error = all(std::numeric_limits<float>::infinity());
  for (int k = grid.first_try; k <= grid.last_try; ++k) {
    const Ints code = hn::Max(start + hn::Set(ints, k), all_bits(1));
    const Floats value = widen_lanes<e4m3>(hn::Min(code, all_bits(saturating_e4m3.overflow())));
    const BlockScale scale{value, all(1) / value};
    Floats error = hn::Zero(floats);
    for (std::size_t i = 0; i < Size; ++i) {
      const Floats miss = levels.miss(weights.from(0)[i], scale);
      error = error + (importance == nullptr ? miss * miss : miss * miss * importance->from(0)[i]);
    }
    best = hn::IfThenElse(error < least_error, value, best);
    least_error = hn::Min(error, least_error);
  }
  store_floats(best, scales);
  return least_error;
}

template <std::size_t Size, typename Levels>
HWY_NOINLINE float search_block_scales(const Row& row, const float* weights,
                                       const float* importance) {
  const Floats inverse = all(1 / row.scale);
  ErrorSums sums{};
  for (std::size_t block = 0; block < row.columns / Size; block += lanes) {
    RowBatch<Size> batch(weights + block * Size);
    RowBatch<Size> batch_importance;
    if (importance != nullptr) batch_importance.load(importance + block * Size);
    Floats peak = hn::Zero(floats);
    for (std::size_t i = 0; i < Size; ++i) {
      batch.set(i, 0, batch.from(0)[i] * inverse);
      peak = hn::Max(peak, hn::Abs(batch.from(0)[i]));
    }
    const Floats errors = search_batch<Size, Levels>(
        row.grid, batch, importance == nullptr ? nullptr : &batch_importance, peak,
        row.block_scales + block);
    float* partial = &sums[block % sums.size()];
    store_floats(load_floats(partial) + errors, partial);
  }
  return sums.total();
}

HWY_NOINLINE void choose_mxfp8_scales(const Row& row, const float* weights) {
  constexpr std::size_t size = 32;
  const std::size_t blocks = row.columns / size;
  for (std::size_t block = 0; block < blocks; ++block, weights += size) {
    Floats peak = hn::Abs(load_floats(weights));
    for (std::size_t i = lanes; i < size; i += lanes) {
      peak = hn::Max(peak, hn::Abs(load_floats(weights + i)));
    }
    row.block_scales[block] = mxfp8_scale(hn::GetLane(hn::MaxOfLanes(floats, peak)));
  }
}

/// The kernels for one kind of levels in blocks of `Size`. Rows without blocks go by 16 at a time.
template <std::size_t Size, typename Levels>
struct Rows {
  static constexpr bool has_blocks = !std::same_as<Levels, IntegerLevels>;

  static float fit(const Row& row, const float* weights, const float* importance) {
    if constexpr (std::same_as<Levels, E4M3Levels>) {
      choose_mxfp8_scales(row, weights);
      return 0;
    } else if constexpr (has_blocks) {
      return search_block_scales<Size, Levels>(row, weights, importance);
    } else {
      return error_of_row(row, weights, importance);
    }
  }

  static HWY_NOINLINE void round(const Row& given, const float* weights, std::uint8_t* codes) {
    const Row row = given;  // A copy, which the stores cannot be suspected of changing.
    const Levels levels(row.grid);
    const Floats inverse = all(1 / row.scale);
    for (std::size_t first = 0; first < row.columns; first += Size) {
      const float value = has_blocks ? row.block_scales[first / Size] : 1;
      const BlockScale scale{all(value), all(1 / value)};
      for (std::size_t i = first; i < first + Size; i += lanes) {
        store_codes<std::uint8_t>(levels.code(load_floats(weights + i) * inverse, scale),
                                  codes + i);
      }
    }
  }

  static HWY_NOINLINE void decode(const Row& given, const std::uint8_t* codes, float* weights) {
    const Row row = given;
    const Levels levels(row.grid);
    for (std::size_t first = 0; first < row.columns; first += Size) {
      const float scale = has_blocks ? row.block_scales[first / Size] : 1;
      for (std::size_t i = first; i < first + Size; i += lanes) {
        store_floats(weights_of(levels, load_codes<std::uint8_t>(codes + i), scale, row.scale),
                     weights + i);
      }
    }
  }

  static constexpr RowKernels kernels{fit, round, decode};
};

template <typename Steps>
RowKernels grouped_kernels(const RowGrid& grid) {
  if (grid.format.group == 16) return Rows<16, GroupedLevels<Steps>>::kernels;
  if (grid.format.group == 32) return Rows<32, GroupedLevels<Steps>>::kernels;
  return plain::row_kernels(grid);
}

RowKernels row_kernels(const RowGrid& grid) {
  if (grid.has_codebook()) return grouped_kernels<CodebookSteps>(grid);
  if (grid.format.kind == RowKind::grouped) return grouped_kernels<EvenSteps>(grid);
  if (grid.format.kind == RowKind::nvfp4) return Rows<16, E2M1Levels>::kernels;
  if (grid.format.kind == RowKind::mxfp8) return Rows<32, E4M3Levels>::kernels;
  return Rows<16, IntegerLevels>::kernels;
}

HWY_NOINLINE void look_up_nibbles(const std::byte* in, const float* table, bool high_first,
                                  float* out, std::size_t count) {
  const RowPacking packing = row_packing(4, high_first);
  std::array<std::uint8_t, 256> codes;
  for (; count >= codes.size(); count -= codes.size(), in += codes.size() / 2) {
    packing.unpack(in, codes.size(), codes.data());
    for (std::size_t i = 0; i < codes.size(); i += lanes, out += lanes) {
      store_floats(entries_of<16>(table, load_codes<std::uint8_t>(&codes[i])), out);
    }
  }
  plain::look_up_nibbles(in, table, high_first, out, count);
}
