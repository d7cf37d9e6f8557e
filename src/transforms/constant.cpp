#include "transforms/constant.h"

#include <algorithm>
#include <utility>

#include "core/float_source.h"
#include "core/sizes.h"

namespace weightcast {
namespace {

class Zeros final : public TensorSource {
 public:
  void read(Range /*range*/, std::span<std::byte> out, Workspace& /*workspace*/) const override {
    std::ranges::fill(out, std::byte{0});
  }
};

class Identity final : public FloatSource {
 public:
  explicit Identity(std::uint64_t size) : step_(size + 1) {}

  void fill(std::uint64_t first, std::span<float> out, Workspace& /*workspace*/) const override {
    std::ranges::fill(out, 0.0F);
    for (std::uint64_t i = round_up(first, step_) - first; i < out.size(); i += step_) out[i] = 1;
  }

 private:
  std::uint64_t step_;
};

}  // namespace

Tensor zeros(DType dtype, Shape shape) {
  return {dtype, std::move(shape), std::make_shared<Zeros>()};
}

Tensor f32_tensor(std::span<const float> values, Shape shape) {
  const auto bytes = std::as_bytes(values);
  return Tensor::from_bytes(DType::F32, std::move(shape), {bytes.begin(), bytes.end()});
}

Tensor identity_matrix(std::uint64_t size) {
  return {DType::F32, {size, size}, std::make_shared<Identity>(size)};
}

}  // namespace weightcast
