#include "kernels/plain/unbiased.h"

#include <array>
#include <cmath>
#include <map>

#include "kernels/blocks.h"
#include "kernels/minifloat.h"

namespace weightcast::kernels {
namespace {

template <typename Block>
void add_to_codes(std::uint64_t first, std::span<const float> changes, std::byte* blocks) {
  for (Block& block :
       std::span(reinterpret_cast<Block*>(blocks), changes.size() / Block::elements)) {
    std::array<std::uint8_t, Block::elements> codes{};
    get_codes(block, codes.data());
    const auto grids = grids_of(block);
    for (std::size_t i = 0; i < Block::elements; ++i) {
      const float scale = grids[i / Block::group].scale;
      if (scale == 0) continue;
      const auto step = [](int code) { return step_of<Block>(static_cast<std::uint8_t>(code)); };
      codes[i] = static_cast<std::uint8_t>(moved_rank(codes[i], static_cast<int>(Block::top_code),
                                                      changes[i] / scale,
                                                      draw(first + i, changes[i]), step));
    }
    put_codes(block, codes.data());
    first += Block::elements;
    changes = changes.subspan(Block::elements);
  }
}

}  // namespace

void round_unbiased(DType dtype, std::uint64_t first, std::span<float> values) {
  static const std::map<DType, Minifloat> formats{
      {DType::F16, f16}, {DType::BF16, bf16}, {DType::F8_E4M3, e4m3}, {DType::F8_E5M2, e5m2}};
  const Minifloat format = formats.at(dtype);
  const std::uint32_t dropped = (1U << format.dropped_bits()) - 1;
  const float smallest_normal = power_of_two(1 - format.bias);
  const auto largest = static_cast<float>(info(dtype).largest);
  for (float& value : values) {
    const float magnitude = std::abs(value);
    // Subnormals are lifted to the smallest normal numbers, which have the same step.
    const float lift = magnitude < smallest_normal ? smallest_normal : 0;
    const std::uint32_t bits =
        std::bit_cast<std::uint32_t>(magnitude + lift) + (draw_bits(first++, value) & dropped);
    const float rounded = std::copysign(std::bit_cast<float>(bits & ~dropped) - lift, value);
    value = magnitude <= largest ? rounded : value;
  }
}

void add_unbiased(DType dtype, std::uint64_t first, std::span<const float> changes,
                  std::byte* blocks) {
  static const std::map<DType, decltype(&add_to_codes<Q8_0>)> adders{
      {DType::Q8_0, add_to_codes<Q8_0>},     {DType::Q4_0, add_to_codes<Q4_0>},
      {DType::Q4_1, add_to_codes<Q4_1>},     {DType::Q5_0, add_to_codes<Q5_0>},
      {DType::Q5_1, add_to_codes<Q5_1>},     {DType::Q2_K, add_to_codes<Q2_K>},
      {DType::Q3_K, add_to_codes<Q3_K>},     {DType::Q4_K, add_to_codes<Q4_K>},
      {DType::Q5_K, add_to_codes<Q5_K>},     {DType::Q6_K, add_to_codes<Q6_K>},
      {DType::IQ4_NL, add_to_codes<IQ4_NL>}, {DType::IQ4_XS, add_to_codes<IQ4_XS>}};
  adders.at(dtype)(first, changes, blocks);
}

}  // namespace weightcast::kernels
