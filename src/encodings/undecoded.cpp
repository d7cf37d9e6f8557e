#include "encodings/undecoded.h"

#include <algorithm>
#include <utility>

#include "weightcast/error.h"

namespace weightcast::encodings {
namespace {

class Undecoded final : public TensorSource {
 public:
  Undecoded(NamedTensor stored, std::string reason)
      : stored_(std::move(stored)), reason_(std::move(reason)) {}

  const NamedTensor& stored() const { return stored_; }

  void read(Range /*range*/, std::span<std::byte> /*out*/,
            Workspace& /*workspace*/) const override {
    throw UnsupportedError(reason_);
  }
  std::string_view obstacle() const override { return reason_; }

 private:
  NamedTensor stored_;
  std::string reason_;
};

const Tensor* stored_codes_of(const NamedTensor& entry) {
  const auto* source = dynamic_cast<const Undecoded*>(&entry.tensor.source());
  if (source == nullptr) return nullptr;
  const std::string& name = source->stored().name;
  return entry.name == name || entry.name.ends_with("/" + name) ? &source->stored().tensor
                                                                : nullptr;
}

}  // namespace

Tensor undecoded(NamedTensor stored, std::string reason) {
  const Tensor like = stored.tensor;
  return {like.dtype(), like.shape(),
          std::make_shared<Undecoded>(std::move(stored), std::move(reason))};
}

std::optional<Model> with_stored_codes(const Model& model) {
  if (std::ranges::none_of(model.tensors(), stored_codes_of)) return std::nullopt;
  Model result = model.without_tensors();
  for (NamedTensor entry : model.tensors()) {
    if (const Tensor* stored = stored_codes_of(entry)) entry.tensor = Tensor(*stored);
    result.add(std::move(entry));
  }
  return result;
}

}  // namespace weightcast::encodings
