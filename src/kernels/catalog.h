#pragma once

// The table from each type to its codec, which the plain and the vector kernels both fill in.

#include <cstring>
#include <map>

#include "kernels/blocks.h"
#include "kernels/kernels.h"
#include "kernels/minifloat.h"
#include "kernels/read_only/low_bit_blocks.h"

namespace weightcast::kernels {

inline constexpr Codec f32_codec{
    [](const std::byte* in, float* out, std::size_t count) { std::memcpy(out, in, 4 * count); },
    [](const float* in, std::byte* out, std::size_t count) { std::memcpy(out, in, 4 * count); }};

/// The codec of a type that has no direct encoder, so that even `encode` runs a quick search.
template <typename Kernels, DType Type>
Codec searched() {
  const auto encode = [](const float* in, std::byte* out, std::size_t count) {
    Kernels::search(in, nullptr, effort_for(Type, Level::quick), out, count);
  };
  return {Kernels::decode, encode, Kernels::search};
}

/// The codec of each type that has kernels. The template arguments come from one implementation,
/// plain or vector, and offer static functions named as in `Codec`.
template <template <Minifloat> class Casts, template <typename> class Blocks,
          template <typename> class LowBits>
std::map<DType, Codec> catalog() {
  const auto both = []<typename Kernels>(Kernels) {
    return Codec{Kernels::decode, Kernels::encode};
  };
  const auto direct = []<typename Kernels>(Kernels) {
    return Codec{Kernels::decode, Kernels::encode, Kernels::search};
  };
  return {
      {DType::F32, f32_codec},
      {DType::F16, both(Casts<f16>{})},
      {DType::BF16, both(Casts<bf16>{})},
      {DType::F8_E4M3, both(Casts<e4m3>{})},
      {DType::F8_E5M2, both(Casts<e5m2>{})},
      {DType::F8_E4M3FNUZ, {Casts<e4m3fnuz>::decode}},
      {DType::F8_E5M2FNUZ, {Casts<e5m2fnuz>::decode}},
      {DType::Q8_0, direct(Blocks<Q8_0>{})},
      {DType::Q4_0, direct(Blocks<Q4_0>{})},
      {DType::Q4_1, direct(Blocks<Q4_1>{})},
      {DType::Q5_0, direct(Blocks<Q5_0>{})},
      {DType::Q5_1, direct(Blocks<Q5_1>{})},
      {DType::Q2_K, searched<Blocks<Q2_K>, DType::Q2_K>()},
      {DType::Q3_K, searched<Blocks<Q3_K>, DType::Q3_K>()},
      {DType::Q4_K, searched<Blocks<Q4_K>, DType::Q4_K>()},
      {DType::Q5_K, searched<Blocks<Q5_K>, DType::Q5_K>()},
      {DType::Q6_K, searched<Blocks<Q6_K>, DType::Q6_K>()},
      {DType::IQ4_NL, searched<Blocks<IQ4_NL>, DType::IQ4_NL>()},
      {DType::IQ4_XS, searched<Blocks<IQ4_XS>, DType::IQ4_XS>()},
      {DType::TQ1_0, {LowBits<TQ1_0>::decode}},
      {DType::TQ2_0, {LowBits<TQ2_0>::decode}},
      {DType::Q1_0, {LowBits<Q1_0>::decode}},
      {DType::Q2_0, {LowBits<Q2_0>::decode}},
      {DType::MXFP4, {LowBits<MXFP4>::decode}},
      {DType::NVFP4, {LowBits<NVFP4>::decode}},
  };
}

}  // namespace weightcast::kernels
