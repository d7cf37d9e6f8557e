#pragma once

// Symmetric weight-only quantization, as lazy tensors. Reading the codes measures the loss.

#include <cstddef>
#include <optional>

#include "weightcast/values.h"

namespace weightcast::graphs {

struct Quantized {
  Tensor codes;
  Tensor scales;
  Tensor values;  ///< What the codes and scales stand for.
};

/// I8 codes, and one scale for each index along `axis`.
Quantized to_int8(const Tensor& weight, std::size_t axis, DType scale_type);

/// Quantizes a matrix whose rows are whole groups of 32, to bytes of [rows, groups, 16] and F16
/// scales of [rows, groups]. The codes are two's complement if `is_signed`, and else offset by 8.
Quantized to_int4(const Tensor& matrix, bool is_signed, std::optional<Clamp> clamp);

}  // namespace weightcast::graphs
