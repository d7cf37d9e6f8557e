#pragma once

#include <cstring>
#include <map>

#include "kernels/blocks.h"
#include "kernels/kernels.h"
#include "kernels/minifloat.h"

namespace weightcast::kernels {

inline constexpr Codec f32_codec{
    [](const std::byte* in, float* out, std::size_t count) { std::memcpy(out, in, 4 * count); },
    [](const float* in, std::byte* out, std::size_t count) { std::memcpy(out, in, 4 * count); }};

/// The types that have kernels. `Casts` and `Blocks` are one implementation's, and offer static
/// `decode` and `encode` functions.
template <template <Minifloat> class Casts, template <typename> class Blocks>
std::map<DType, Codec> catalog() {
  const auto both = []<typename Kernels>(Kernels) {
    return Codec{Kernels::decode, Kernels::encode};
  };
  return {
      {DType::F32, f32_codec},
      {DType::F16, both(Casts<f16>{})},
      {DType::BF16, both(Casts<bf16>{})},
      {DType::F8_E4M3, both(Casts<e4m3>{})},
      {DType::F8_E5M2, both(Casts<e5m2>{})},
      {DType::F8_E4M3FNUZ, {Casts<e4m3fnuz>::decode}},
      {DType::F8_E5M2FNUZ, {Casts<e5m2fnuz>::decode}},
      {DType::Q8_0, both(Blocks<Q8_0>{})},
      {DType::Q4_0, both(Blocks<Q4_0>{})},
      {DType::Q4_1, both(Blocks<Q4_1>{})},
      {DType::Q5_0, both(Blocks<Q5_0>{})},
      {DType::Q5_1, both(Blocks<Q5_1>{})},
      {DType::Q2_K, both(Blocks<Q2_K>{})},
      {DType::Q3_K, both(Blocks<Q3_K>{})},
      {DType::Q4_K, both(Blocks<Q4_K>{})},
      {DType::Q5_K, both(Blocks<Q5_K>{})},
      {DType::Q6_K, both(Blocks<Q6_K>{})},
  };
}

}  // namespace weightcast::kernels
