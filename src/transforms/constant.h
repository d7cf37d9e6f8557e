#pragma once

// Tensors that take no memory, whatever their size.

#include <cstdint>
#include <span>

#include "weightcast/tensor.h"

namespace weightcast {

Tensor zeros(DType dtype, Shape shape);

/// An F32 tensor with a copy of a few values.
Tensor f32_tensor(std::span<const float> values, Shape shape);

/// An F32 identity matrix of `size` rows and columns.
Tensor identity_matrix(std::uint64_t size);

}  // namespace weightcast
