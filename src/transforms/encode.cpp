#include "transforms/encode.h"

#include "encodings/arithmetic.h"
#include "encodings/channels.h"
#include "transforms/keep_change.h"

namespace weightcast {

Tensor encode_as(const Tensor& tensor, const encodings::Scheme& scheme,
                 std::optional<Clamp> clamp) {
  const Tensor peak = encodings::peaks_of(recode(tensor, DType::F32, clamp), std::nullopt);
  const auto encode = [&](const Tensor& values, Rounding rounding) {
    return scheme.encode(recode(values, DType::F32, clamp), {peak, rounding});
  };
  Encoding encoding = *encode(tensor, Rounding::nearest).encoding();
  const auto values_of = [&](const Tensor& codes) {
    return encodings::scaled(codes, encodings::per_tensor(codes, encoding.parts.back().tensor));
  };
  Tensor& codes = encoding.parts.front().tensor;
  codes = keeping_change(
      tensor,
      [&](const Tensor& values, Rounding rounding) {
        return encode(values, rounding).encoding()->parts.front().tensor;
      },
      values_of);
  return encodings::encoded(values_of(codes), encoding);
}

}  // namespace weightcast
