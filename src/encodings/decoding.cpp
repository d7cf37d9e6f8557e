#include "encodings/decoding.h"

#include <algorithm>
#include <utility>

namespace weightcast::encodings {
namespace {

class Encoded final : public TensorSource {
 public:
  Encoded(Decoding decoding, Encoding encoding)
      : decoding_(std::move(decoding)), encoding_(std::move(encoding)) {}

  const Decoding& decoding() const { return decoding_; }

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    decoding_.values.read(range, out, workspace);
  }
  Element made_from(std::uint64_t index) const override { return {&decoding_.values, index}; }
  const Encoding* encoding() const override { return &encoding_; }

 private:
  Decoding decoding_;
  Encoding encoding_;
};

}  // namespace

Decoding followed_by(const Decoding& inner, const TensorMap& step, const TensorMap& undo) {
  if (!inner.rewrite) return {step(inner.values)};
  return {step(inner.values),
          [=, rewrite = inner.rewrite](const Tensor& values, const Guide& guide) {
            Rewritten result = rewrite(undo(values), guide);
            result.values = step(result.values);
            return result;
          }};
}

Tensor encoded(const Tensor& values, Encoding encoding, Rewrite rewrite) {
  return {DType::F32, values.shape(),
          std::make_shared<Encoded>(Decoding{values, std::move(rewrite)}, std::move(encoding))};
}

std::optional<Tensor> rewritten(const Tensor& original, const Tensor& values, const Guide& guide) {
  const auto* source = dynamic_cast<const Encoded*>(&original.source());
  if (source == nullptr || !source->decoding().rewrite || values.elements() == 0 ||
      source->decoding().values.shape() != values.shape()) {
    return std::nullopt;
  }
  const Rewritten result = source->decoding().rewrite(values, guide);
  Encoding encoding = *source->encoding();
  for (Encoding::Part& part : encoding.parts) {
    const auto fresh = std::ranges::find(result.parts, part.name, &Encoding::Part::name);
    if (fresh != result.parts.end()) part.tensor = fresh->tensor.reshaped(part.tensor.shape());
  }
  return encoded(result.values, std::move(encoding));
}

}  // namespace weightcast::encodings
