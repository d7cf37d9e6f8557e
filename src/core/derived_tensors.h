#pragma once

#include <string>
#include <vector>

#include "weightcast/tensor.h"

namespace weightcast {

/// The same bytes as another type and shape.
Tensor reinterpreted(const Tensor& tensor, DType dtype, Shape shape);

/// The elements of several tensors of one type, end to end, under a new shape.
Tensor concatenated(std::vector<Tensor> parts, Shape shape);

/// A tensor that can be listed, but whose reading throws `UnsupportedError` with this reason.
Tensor unreadable(DType dtype, Shape shape, std::string reason);

/// Throws that error now.
void require_readable(const Tensor& tensor);

}  // namespace weightcast
