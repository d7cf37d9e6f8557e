// plain/encode_direct.h with one block in each lane.

template <typename Block>
struct DirectRounder {
  static constexpr bool is_q8 = std::same_as<Block, Q8_0>;

  PerGroup<Block> lows;
  PerGroup<Block> gains;
  PerGroup<Block> biases;

  HWY_INLINE Floats operator()(Floats weights, std::size_t j) const {
    const Floats steps = (Block::has_offset ? weights - all(lows[j]) : weights) * all(gains[j]);
    if constexpr (is_q8) {
      // Halves round away from zero. Adding a whole half would also carry 0.49999997 up to 1.
      return hn::Trunc(steps + hn::CopySignToAbs(all(0x1.FFFFFEp-2F), steps));
    } else {
      const Floats code = hn::Min(hn::Trunc(steps + all(biases[j])), all(Block::top_code));
      return code - all(Block::zero_code);
    }
  }
};

template <typename Block>
HWY_INLINE void encode_batch(const float* in, Block* blocks) {
  const Batch<Block> batch(in);
  DirectRounder<Block> rounder;
  std::array<Half, Batch<Block>::blocks> stored_scales;
  std::array<Half, Batch<Block>::blocks> stored_lows;
  for (std::size_t j = 0; j < Batch<Block>::groups; j += lanes) {
    const Groups<Block> weights = batch.from(j);
    Floats scale;
    if constexpr (Block::has_offset) {
      Floats low = weights[0];
      Floats high = low;
      for (std::size_t i = 1; i < Block::group; ++i) {
        // Min and Max treat -0 and +0 differently from one instruction set to the next.
        low = hn::IfThenElse(weights[i] < low, weights[i], low);
        high = hn::IfThenElse(weights[i] > high, weights[i], high);
      }
      scale = (high - low) / all(Block::top_code);
      store_floats(low, &rounder.lows[j]);
      store_codes<std::uint16_t>(narrow_lanes<f16>(low), &stored_lows[j]);
    } else if constexpr (DirectRounder<Block>::is_q8) {
      scale = peak_of<Block>(weights) / all(127);
    } else {
      scale = extreme_of<Block>(weights) / all(-Block::zero_code);
    }
    store_codes<std::uint16_t>(narrow_lanes<f16>(scale), &stored_scales[j]);

    const Floats inverse = hn::IfThenZeroElse(scale == all(0), all(1) / scale);
    const auto too_small = hn::IsInf(inverse);
    store_floats(hn::IfThenZeroElse(too_small, inverse), &rounder.gains[j]);
    store_floats(hn::IfThenZeroElse(too_small, all(Block::zero_code + 0.5F)), &rounder.biases[j]);
  }
  for (std::size_t b = 0; b < Batch<Block>::blocks; ++b) {
    blocks[b].d = stored_scales[b];
    if constexpr (Block::has_offset) blocks[b].m = stored_lows[b];
  }
  round_and_pack(in, blocks, rounder);
}
