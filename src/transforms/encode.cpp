#include "transforms/encode.h"

#include "encodings/layer.h"
#include "transforms/amended.h"
#include "transforms/importance_range.h"
#include "transforms/keep_change.h"
#include "transforms/rows.h"

namespace weightcast {
namespace {

Tensor floats_within(const Tensor& tensor, std::optional<Clamp> clamp) {
  return clamp || tensor.dtype() == DType::F64 ? recode(tensor, DType::F32, clamp)
                                               : decoded(tensor);
}

encodings::Guide guide_for(const Tensor& tensor, std::optional<Clamp> clamp) {
  return {[=](const encodings::TensorMap& round_trip) {
    return choose_rounding(
        tensor, [&](const Tensor& values) { return round_trip(floats_within(values, clamp)); });
  }};
}

}  // namespace

Tensor encode_as(const Tensor& tensor, const encodings::Scheme& scheme, std::optional<Clamp> clamp,
                 const Search& search) {
  encodings::Guide guide = guide_for(tensor, clamp);
  const std::optional<Amendment> amendment = amendment_of(tensor);
  if (amendment &&
      (is_quantized(amendment->original) || encodings::holds_codes(amendment->original))) {
    guide.before = floats_within(amendment->original, clamp);
  }
  if (scheme.heeds_importance && !search.importance.empty()) {
    guide.importance = normalised_importance(search.importance, tensor.shape().back());
  }
  return scheme.encode(floats_within(tensor, clamp), guide);
}

std::optional<Tensor> encode_like(const Tensor& change, const Tensor& original) {
  return encodings::rewritten(original, decoded(change), guide_for(change, std::nullopt));
}

}  // namespace weightcast
