#pragma once

// Gaussian noise that matches torch's, so that a seed gives the picture that diffusers gives.

#include <cstddef>
#include <cstdint>
#include <random>
#include <valarray>

namespace weightcast::diffusion {

using Floats = std::valarray<float>;

/// The numbers that `torch.randn` draws from a CPU generator with the same seed.
class Noise {
 public:
  /// torch draws in blocks of this size. Its method for fewer numbers is not implemented.
  static constexpr std::size_t block = 16;

  /// torch ignores the upper half of a seed too.
  explicit Noise(std::uint64_t seed) : engine_(static_cast<std::uint32_t>(seed)) {}

  /// Draws `count` numbers, which must be at least `block`. The numbers depend on the count, so a
  /// batch must be drawn at once.
  Floats draw(std::size_t count);

 private:
  void fill_block(float* out);

  std::mt19937 engine_;
};

}  // namespace weightcast::diffusion
