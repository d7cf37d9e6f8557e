#include "transforms/amended.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/float_source.h"
#include "core/sizes.h"
#include "encodings/arithmetic.h"
#include "kernels/numbers.h"
#include "transforms/encode.h"
#include "weightcast/values.h"

namespace weightcast {
namespace {

class Amended final : public TensorSource {
 public:
  Amended(Amendment amendment, Tensor rounded)
      : amendment_(std::move(amendment)), rounded_(std::move(rounded)) {}

  const Amendment& amendment() const { return amendment_; }

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    rounded_.read(range, out, workspace);
  }
  Element made_from(std::uint64_t index) const override { return {&rounded_, index}; }
  const Encoding* encoding() const override { return rounded_.encoding(); }

 private:
  Amendment amendment_;
  Tensor rounded_;
};

class Decoded final : public FloatSource {
 public:
  explicit Decoded(Tensor stored) : stored_(std::move(stored)) {}

  void fill(std::uint64_t first, std::span<float> out, Workspace& workspace) const override {
    const std::uint64_t block = info(stored_.dtype()).block_elements;
    const std::uint64_t lead = first % block;
    const std::uint64_t covered = round_up(lead + out.size(), block);
    if (covered == out.size()) return kernels::read_floats(stored_, first, out, workspace);
    const Scratch<float> blocks(workspace, covered);
    kernels::read_floats(stored_, first - lead, blocks.span(), workspace);
    std::copy_n(blocks.data() + lead, out.size(), out.data());
  }
  Element made_from(std::uint64_t index) const override { return {&stored_, index}; }

 private:
  Tensor stored_;
};

Tensor reading_as(const Tensor& rounded, Amendment amendment) {
  return {rounded.dtype(), rounded.shape(),
          std::make_shared<Amended>(std::move(amendment), rounded)};
}

Tensor in_form_of(const Tensor& original, const Tensor& values) {
  const Encoding* encoding = original.encoding();
  const DTypeInfo& type = info(original.dtype());
  const bool is_same_shape = original.shape() == values.shape();
  // Tie the values to their original, so that rounding can tell the change and keep it.
  const Tensor change = is_same_shape ? reading_as(values, {original, values}) : values;
  if (encoding == nullptr && type.largest > 0 && (is_same_shape || type.block_elements == 1)) {
    return recode(change, type.dtype);
  }
  if (encoding != nullptr && is_same_shape) {
    if (std::optional<Tensor> packed = encode_like(change, original)) return *packed;
  }
  return encodings::encoded(values, {.name = fmt::format("merged {}", original.stored_type()),
                                     .parts = {{"weight", values}},
                                     .portable = false});
}

}  // namespace

Tensor amended(const Tensor& original, const Tensor& values) {
  if (const auto earlier = amendment_of(original)) return amended(earlier->original, values);
  const Tensor rounded = in_form_of(original, values);
  return original.shape() == values.shape() ? reading_as(rounded, {original, values}) : rounded;
}

std::optional<Amendment> amendment_of(const Tensor& tensor) {
  const auto* source = dynamic_cast<const Amended*>(&tensor.source());
  if (source == nullptr) return std::nullopt;
  return Amendment{source->amendment().original.reshaped(tensor.shape()),
                   source->amendment().values.reshaped(tensor.shape())};
}

Tensor decoded(const Tensor& tensor) {
  if (const auto amendment = amendment_of(tensor)) return amendment->values;
  kernels::require_decodable(tensor);
  if (kernels::numbers_per_element(tensor.dtype()) != 1) {
    fail<UnsupportedError>("{} values are not real", name_of(tensor.dtype()));
  }
  if (tensor.dtype() == DType::F32 && tensor.encoding() == nullptr) return tensor;
  return {DType::F32, tensor.shape(), std::make_shared<Decoded>(tensor)};
}

}  // namespace weightcast
