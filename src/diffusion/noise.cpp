#include "diffusion/noise.h"

#include <array>
#include <cmath>
#include <numbers>

#include "core/fail.h"

namespace weightcast::diffusion {

/// Box and Muller's method, which pairs each number of the first half with one of the second.
void Noise::fill_block(float* out) {
  constexpr std::size_t half = block / 2;
  std::array<float, block> uniform{};
  for (float& value : uniform) value = static_cast<float>(engine_() & 0xFFFFFF) * 0x1p-24F;
  for (std::size_t i = 0; i < half; ++i) {
    const float radius = std::sqrt(-2 * std::log(1 - uniform[i]));
    const float angle = 2 * std::numbers::pi_v<float> * uniform[i + half];
    out[i] = radius * std::cos(angle);
    out[i + half] = radius * std::sin(angle);
  }
}

Floats Noise::draw(std::size_t count) {
  if (count < block) fail<UsageError>("the picture is too small: it has {} latent values", count);
  Floats values(count);
  for (std::size_t first = 0; first + block <= count; first += block) fill_block(&values[first]);
  if (count % block != 0) {
    // torch draws for the remainder, and then replaces the whole last block.
    engine_.discard(count % block);
    fill_block(&values[count - block]);
  }
  return values;
}

}  // namespace weightcast::diffusion
