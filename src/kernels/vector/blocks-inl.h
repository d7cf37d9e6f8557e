// The codec of each block type.

template <typename Block>
struct Blocks {
  // Unpacking runs well ahead of scaling: a wide load stalls if it follows the narrow stores that
  // wrote its bytes too closely.
  static constexpr std::size_t unpacked_blocks = 256 / Block::elements;

  static HWY_FLATTEN void decode_run(const Block* blocks, float* __restrict out) {
    alignas(64) std::array<std::uint8_t, unpacked_blocks * Block::elements> codes;
    for (std::size_t b = 0; b < unpacked_blocks; ++b)
      get_codes(blocks[b], &codes[b * Block::elements]);
    std::size_t i = 0;
    for (const Block& block : std::span(blocks, unpacked_blocks)) {
      for (const Grid grid : grids_of(block)) {
        for (std::size_t lane = 0; lane < Block::group; lane += lanes, i += lanes) {
          const Floats code = hn::ConvertTo(floats, load_codes<std::uint8_t>(&codes[i]));
          const Floats scaled = all(grid.scale) * (code - all(Block::zero_code));
          store_floats(Block::has_offset ? scaled + all(grid.offset) : scaled, out + i);
        }
      }
    }
  }

  static void decode(const std::byte* in, float* out, std::size_t count) {
    in_steps<decode_run, unpacked_blocks, 1, Block::elements>(reinterpret_cast<const Block*>(in),
                                                              out, count / Block::elements);
  }

  // Flattened, so that the shared packing code is compiled for this instruction set too.
  static HWY_FLATTEN HWY_NOINLINE void encode_whole_batch(const float* in, Block* blocks) {
    encode_batch(in, blocks);
  }

  static void encode(const float* in, std::byte* out, std::size_t count) {
    in_steps<encode_whole_batch, Batch<Block>::blocks, Block::elements, 1>(
        in, reinterpret_cast<Block*>(out), count / Block::elements);
  }
};
