#pragma once

// The table of quantization schemes: the ways in which several stored tensors make one weight.

#include <array>
#include <optional>
#include <string_view>

#include "encodings/decoding.h"

namespace weightcast::encodings {

class Layer;

struct Scheme {
  /// The `Encoding::name` of its weights.
  std::string_view name;
  /// Gives nothing for a layer of another scheme. Throws `UnsupportedError` for a variant that it
  /// does not know.
  std::optional<Decoding> (*decode)(Layer& layer);
  /// Gives the stored parts of F32 values, lazily. Null if no `--type` names the scheme.
  Tensor (*encode)(const Tensor& values, const Guide& guide) = nullptr;
  /// The matrices that it encodes have a multiple of so many rows and columns.
  std::array<std::uint64_t, 2> multiples{1, 1};
  /// The next scheme to try for a weight that cannot have this one.
  const Scheme* fallback = nullptr;
  /// A rotation makes all columns equally important, and a single scale leaves nothing to search.
  bool heeds_importance = false;

  bool fits(const Shape& shape) const {
    if (multiples[1] == 1) return true;
    return shape.size() == 2 && shape[0] % multiples[0] == 0 && shape[1] % multiples[1] == 0;
  }
};

extern const Scheme bnb_nf4, bnb_fp4, bnb_int8, sdnq, mxfp8, nvfp4, bfl_nvfp4, int8_convrot, w4a4,
    w3a8, w4a8, w5a8, w6a8, scaled_blocks, scaled_fp8, scaled_int8;

/// `scaled_fp8` in ComfyUI's current spelling, which `scaled_fp8` reads as well.
extern const Scheme fp8;

/// Every scheme, in the order in which they are tried on a layer.
inline constexpr std::array schemes{
    &bnb_nf4, &bnb_fp4, &bnb_int8, &sdnq, &mxfp8, &nvfp4,         &bfl_nvfp4,  &int8_convrot,
    &w4a4,    &w3a8,    &w4a8,     &w5a8, &w6a8,  &scaled_blocks, &scaled_fp8, &scaled_int8};

}  // namespace weightcast::encodings
