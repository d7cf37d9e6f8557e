#include "kernels/plain/kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "kernels/catalog.h"
#include "kernels/loss_sums.h"
#include "kernels/plain/encode_direct.h"
#include "kernels/plain/group_search.h"
#include "kernels/plain/rows.h"

namespace weightcast::kernels {
namespace {

template <Minifloat Format>
struct Casts {
  static constexpr std::size_t width = sizeof(Code<Format>);

  static void decode(const std::byte* in, float* out, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      out[i] = widen<Format>(load<Code<Format>>(in + i * width));
    }
  }

  static void encode(const float* in, std::byte* out, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) store(narrow<Format>(in[i]), out + i * width);
  }
};

template <typename Block>
struct Blocks {
  static void decode(const std::byte* in, float* out, std::size_t count) {
    for (const Block& block :
         std::span(reinterpret_cast<const Block*>(in), count / Block::elements)) {
      std::array<std::uint8_t, Block::elements> codes{};
      get_codes(block, codes.data());
      const auto grids = grids_of(block);
      for (std::size_t i = 0; i < Block::elements; ++i) {
        const Grid grid = grids[i / Block::group];
        const float scaled = grid.scale * step_of<Block>(codes[i]);
        *out++ = Block::has_offset ? scaled + grid.offset : scaled;
      }
    }
  }

  static void encode(const float* in, std::byte* out, std::size_t count) {
    for (Block& block : std::span(reinterpret_cast<Block*>(out), count / Block::elements)) {
      plain::encode_block({in, Block::elements}, block);
      in += Block::elements;
    }
  }

  static void search(const float* in, const float* importance, const Effort& effort, std::byte* out,
                     std::size_t count) {
    for (Block& block : std::span(reinterpret_cast<Block*>(out), count / Block::elements)) {
      search_blocks(plain::GroupSearch<Block>(in, importance), effort, &block);
      in += Block::elements;
      if (importance != nullptr) importance += Block::elements;
    }
  }
};

template <typename Block>
struct LowBits {
  static void decode(const std::byte* in, float* out, std::size_t count) {
    for (const Block& block :
         std::span(reinterpret_cast<const Block*>(in), count / Block::elements)) {
      std::array<std::uint8_t, Block::elements> codes{};
      get_codes(block, codes.data());
      for (std::size_t i = 0; i < Block::elements; ++i) {
        *out++ = block.scale(i / Block::group) * static_cast<float>(Block::levels[codes[i]]);
      }
    }
  }
};

float peak(const float* values, std::size_t count) {
  // Without its sign, a float's bits order it as its magnitude does, with NaN above infinity.
  std::uint32_t largest = 0;
  for (const float value : std::span(values, count)) {
    largest = std::max(largest, std::bit_cast<std::uint32_t>(value) & ~f32_sign);
  }
  return std::bit_cast<float>(largest);
}

}  // namespace

KernelSet plain_kernels() {
  return {"plain",
          catalog<Casts, Blocks, LowBits>(),
          peak,
          compare_one_by_one<float>,
          [](const LowRankUpdate& update) { update_one_by_one(update, 0); },
          plain::rotate,
          plain::look_up_nibbles,
          plain::row_kernels};
}

}  // namespace weightcast::kernels
