#pragma once

// Transposes a matrix lazily.

#include "weightcast/tensor.h"

namespace weightcast {

/// A matrix with its axes swapped. Quantized blocks cannot be turned, so those come out as F32.
Tensor transposed(const Tensor& matrix);

}  // namespace weightcast
