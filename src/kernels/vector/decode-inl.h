// Decoders for the block types.

template <typename Block>
HWY_INLINE Floats values_of(Ints codes, float scale, float offset) {
  const Floats steps =
      Block::has_levels ? levels_of(codes) : hn::ConvertTo(floats, codes) - all(Block::zero_code);
  return Block::has_offset ? all(scale) * steps + all(offset) : all(scale) * steps;
}

/// Sixteen bytes with the first half of 32 codes in their low nibbles, and the second in their
/// high ones. `fifth_bits` has a bit for each code.
template <typename Block>
HWY_INLINE void decode_nibbles(const std::uint8_t* bytes, std::uint32_t fifth_bits, Grid grid,
                               float* out) {
  alignas(64) static constexpr auto single_bits = [] {
    std::array<std::uint32_t, 32> bits{};
    for (std::size_t i = 0; i < bits.size(); ++i) bits[i] = 1U << i;
    return bits;
  }();
  for (std::size_t lane = 0; lane < 16; lane += lanes) {
    const Ints pairs = load_codes<std::uint8_t>(bytes + lane);
    for (const std::size_t i : {lane, lane + 16}) {
      Ints codes = i < 16 ? pairs & all_bits(15) : hn::ShiftRight<4>(pairs);
      if constexpr (Block::top_code > 15) {
        const Ints bit = hn::BitCast(ints, hn::Load(words, &single_bits[i]));
        codes = codes | hn::IfThenElseZero(hn::TestBit(all_bits(fifth_bits), bit), all_bits(16));
      }
      store_floats(values_of<Block>(codes, grid.scale, grid.offset), out + i);
    }
  }
}

/// Decodes `blocks` at a time, by way of a byte for each code.
template <typename Block>
struct Decoder {
  static constexpr std::size_t blocks = 1;

  static HWY_FLATTEN void run(const Block* block, float* __restrict out) {
    alignas(64) std::array<std::uint8_t, Block::elements> codes;
    get_codes(*block, codes.data());
    std::size_t i = 0;
    for (const Grid grid : grids_of(*block)) {
      for (std::size_t lane = 0; lane < Block::group; lane += lanes, i += lanes) {
        const Ints some = load_codes<std::uint8_t>(&codes[i]);
        store_floats(values_of<Block>(some, grid.scale, grid.offset), out + i);
      }
    }
  }
};

template <>
struct Decoder<IQ4_XS> {
  static constexpr std::size_t blocks = 1;

  static HWY_FLATTEN void run(const IQ4_XS* block, float* __restrict out) {
    const auto grids = grids_of(*block);
    for (std::size_t j = 0; j < IQ4_XS::groups; ++j) {
      decode_nibbles<IQ4_XS>(block->low.data() + 16 * j, 0, grids[j], out + 32 * j);
    }
  }
};

/// With so few weights to each F16, widening those one by one would take most of the time.
template <typename Block>
  requires(!KBlock<Block>)
struct Decoder<Block> {
  static constexpr std::size_t blocks = 32;

  static HWY_INLINE std::array<float, blocks> widened(const Block* in, Half Block::* member) {
    std::array<Half, blocks> halves;
    for (std::size_t b = 0; b < blocks; ++b) halves[b] = in[b].*member;
    std::array<float, blocks> values;
    for (std::size_t b = 0; b < blocks; b += lanes) {
      store_floats(widen_lanes<f16>(load_codes<std::uint16_t>(&halves[b])), &values[b]);
    }
    return values;
  }

  static HWY_FLATTEN void run(const Block* in, float* __restrict out) {
    const std::array<float, blocks> scales = widened(in, &Block::d);
    std::array<float, blocks> offsets{};
    if constexpr (Block::has_offset) offsets = widened(in, &Block::m);
    for (std::size_t b = 0; b < blocks; ++b, out += Block::elements) {
      if constexpr (std::same_as<Block, Q8_0>) {
        for (std::size_t i = 0; i < Block::elements; i += lanes) {
          const Ints steps = load_codes<std::int8_t>(&in[b].signed_codes[i]);
          store_floats(all(scales[b]) * hn::ConvertTo(floats, steps), out + i);
        }
      } else {
        std::uint32_t fifth_bits = 0;
        if constexpr (Block::top_code > 15) fifth_bits = load<std::uint32_t>(in[b].high.data());
        decode_nibbles<Block>(in[b].low.data(), fifth_bits, {scales[b], offsets[b]}, out);
      }
    }
  }
};

template <typename Block>
struct LowBits {
  // Unpacking runs well ahead of scaling: a wide load stalls if it follows the narrow stores that
  // wrote its bytes too closely.
  static constexpr std::size_t blocks = 512 / Block::elements;

  static HWY_FLATTEN void run(const Block* in, float* __restrict out) {
    alignas(64) std::array<std::uint8_t, blocks * Block::elements> codes;
    for (std::size_t b = 0; b < blocks; ++b) get_codes(in[b], &codes[b * Block::elements]);
    for (std::size_t first = 0; first < codes.size(); first += Block::group) {
      const Floats scale =
          all(in[first / Block::elements].scale(first % Block::elements / Block::group));
      for (std::size_t i = first; i < first + Block::group; i += lanes) {
        store_floats(scale * look_up<Block::levels>(load_codes<std::uint8_t>(&codes[i])), out + i);
      }
    }
  }

  static void decode(const std::byte* in, float* out, std::size_t count) {
    in_steps<run, blocks, 1, Block::elements>(reinterpret_cast<const Block*>(in), out,
                                              count / Block::elements);
  }
};
