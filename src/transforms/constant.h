#pragma once

// Tensors that take no memory, whatever their size.

#include <cstdint>

#include "weightcast/tensor.h"

namespace weightcast {

Tensor zeros(DType dtype, Shape shape);

/// In F32.
Tensor identity_matrix(std::uint64_t size);

}  // namespace weightcast
