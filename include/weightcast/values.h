#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "weightcast/tensor.h"

namespace weightcast {

/// Saturate instead of failing on overflow: at ±`limit`, or at the largest value of the output
/// type if that is smaller.
struct Clamp {
  double limit = std::numeric_limits<double>::infinity();
};

/// A lazy copy of `tensor` in another floating-point or quantized type. Casts round once, to
/// nearest even. Reading the result throws `ValueError` on overflow, unless clamped, and on NaN
/// in a tensor being quantized.
Tensor recode(const Tensor& tensor, DType dtype, std::optional<Clamp> clamp = std::nullopt);

/// The whole of a floating-point or quantized tensor, decoded into memory.
std::vector<float> to_floats(const Tensor& tensor);

}  // namespace weightcast
