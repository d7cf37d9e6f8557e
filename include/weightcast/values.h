#pragma once

// Casting, quantizing and decoding the values of a single tensor.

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

/// How a quantizer looks for its codes. Casts have nothing to look for.
struct Search {
  /// Try more scales: a few percent less error, in several times the time.
  bool is_thorough = false;
  /// What an error costs in each column: the mean square of the inputs that it meets. A stack of
  /// matrices may have such a row for each. Empty if all columns are alike.
  std::vector<float> importance{};
};

/// A lazy copy of `tensor` in another floating-point or quantized type. Casts round once, to
/// nearest even. Reading the result throws `ValueError` on overflow, unless clamped, and on NaN
/// in a tensor being quantized.
Tensor recode(const Tensor& tensor, DType dtype, std::optional<Clamp> clamp = std::nullopt,
              const Search& search = {});

/// The whole of a floating-point or quantized tensor, decoded into memory.
std::vector<float> to_floats(const Tensor& tensor);

}  // namespace weightcast
