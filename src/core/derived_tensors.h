#pragma once

// Lazy tensors that reinterpret or join others, and placeholders for unreadable ones.

#include <string>
#include <vector>

#include "weightcast/tensor.h"

namespace weightcast {

/// Views a tensor's bytes as another type and shape.
Tensor reinterpreted(const Tensor& tensor, DType dtype, Shape shape);

/// The elements of several tensors of one type, end to end, under a new shape.
Tensor concatenated(std::vector<Tensor> parts, Shape shape);

/// A tensor that can be listed, but whose reading throws `UnsupportedError` with this reason.
Tensor unreadable(DType dtype, Shape shape, std::string reason);

/// Throws `UnsupportedError` at once if the tensor can be listed but not read.
void require_readable(const Tensor& tensor);

}  // namespace weightcast
