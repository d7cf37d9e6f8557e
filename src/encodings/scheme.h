#pragma once

// The table of quantization schemes: the ways in which several stored tensors make one weight.

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "weightcast/tensor.h"

namespace weightcast::encodings {

class Layer;

/// What an encoder may know besides the values.
struct Guide {
  /// Given how values come back from rounding to nearest, makes the scalar for `rounding_in`.
  std::function<Tensor(const std::function<Tensor(const Tensor&)>& round_trip)> choose_rounding;
};

struct Scheme {
  /// The `Encoding::name` of its weights.
  std::string_view name;
  /// Gives the layer's values, or nothing for a layer of another scheme. Throws `UnsupportedError`
  /// for a variant that it does not know.
  std::optional<Tensor> (*decode)(Layer& layer);
  /// Gives the stored parts of F32 values, lazily. Null if weightcast only reads the scheme.
  Tensor (*encode)(const Tensor& values, const Guide& guide) = nullptr;
  /// The scheme encodes matrices whose rows are a multiple of this long.
  std::uint64_t column_multiple = 1;

  bool fits(const Shape& shape) const { return shape.back() % column_multiple == 0; }
};

extern const Scheme bnb_nf4, bnb_fp4, bnb_int8, sdnq, mxfp8, nvfp4, scaled_blocks, scaled_fp8,
    scaled_int8;

/// Every scheme, in the order in which they are tried on a layer.
inline constexpr std::array schemes{&bnb_nf4, &bnb_fp4,       &bnb_int8,   &sdnq,       &mxfp8,
                                    &nvfp4,   &scaled_blocks, &scaled_fp8, &scaled_int8};

}  // namespace weightcast::encodings
