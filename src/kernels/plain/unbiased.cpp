#include "kernels/plain/unbiased.h"

#include <array>
#include <cmath>
#include <map>

#include "kernels/blocks.h"
#include "kernels/minifloat.h"

namespace weightcast::kernels {
namespace {

/// Moves `code` by `distance`, in units of its group's scale, as far as there are codes.
template <typename Block>
std::uint8_t moved_code(std::uint8_t code, float distance, float chance) {
  constexpr int top = static_cast<int>(Block::top_code);
  const int direction = distance < 0 ? -1 : 1;
  const int end = distance < 0 ? 0 : top;
  // A code at either end loses all outward changes, so the inward ones count twice.
  float left = std::abs(distance) * (code == 0 || code == top ? 2.0F : 1.0F);
  while (code != end) {
    const auto next = static_cast<std::uint8_t>(code + direction);
    const float gap = std::abs(step_of<Block>(next) - step_of<Block>(code));
    if (left <= chance * gap) break;
    left -= gap;
    code = next;
  }
  return code;
}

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
      codes[i] = moved_code<Block>(codes[i], changes[i] / scale, draw(first + i, changes[i]));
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
