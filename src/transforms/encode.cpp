#include "transforms/encode.h"

#include "transforms/keep_change.h"

namespace weightcast {

Tensor encode_as(const Tensor& tensor, const encodings::Scheme& scheme,
                 std::optional<Clamp> clamp) {
  return scheme.encode(recode(tensor, DType::F32, clamp), {[&](const auto& round_trip) {
                         return choose_rounding(tensor, [&](const Tensor& values) {
                           return round_trip(recode(values, DType::F32, clamp));
                         });
                       }});
}

}  // namespace weightcast
