// The codec of each block type.

template <typename Block>
struct Blocks {
  static void decode(const std::byte* in, float* out, std::size_t count) {
    in_steps<Decoder<Block>::run, Decoder<Block>::blocks, 1, Block::elements>(
        reinterpret_cast<const Block*>(in), out, count / Block::elements);
  }

  // Flattened, so that the shared packing code is compiled for this instruction set too.
  static HWY_FLATTEN HWY_NOINLINE void encode_whole_batch(const float* in, Block* blocks) {
    encode_batch(in, blocks);
  }

  static void encode(const float* in, std::byte* out, std::size_t count) {
    in_steps<encode_whole_batch, Batch<Block>::blocks, Block::elements, 1>(
        in, reinterpret_cast<Block*>(out), count / Block::elements);
  }

  static void search(const float* in, const float* importance, const Effort& effort, std::byte* out,
                     std::size_t count) {
    auto* blocks = reinterpret_cast<Block*>(out);
    for (; count >= batch_elements; count -= batch_elements) {
      search_blocks(GroupSearch<Block>(in, importance), effort, blocks);
      in += batch_elements;
      if (importance != nullptr) importance += batch_elements;
      blocks += Batch<Block>::blocks;
    }
    if (count == 0) return;
    std::array<float, batch_elements> padded{};
    std::array<float, batch_elements> padded_importance;
    std::array<Block, Batch<Block>::blocks> last;
    std::copy_n(in, count, padded.data());
    padded_importance.fill(1);
    if (importance != nullptr) std::copy_n(importance, count, padded_importance.data());
    search(padded.data(), padded_importance.data(), effort,
           reinterpret_cast<std::byte*>(last.data()), batch_elements);
    std::copy_n(last.data(), count / Block::elements, blocks);
  }
};
