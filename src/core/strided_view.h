#pragma once

// Tensors that are strided views of another's elements, as PyTorch and NumPy store them.

#include <cstdint>
#include <vector>

#include "weightcast/tensor.h"

namespace weightcast {

/// Element (i0, i1, ...) of a view is element offset + i0 * strides[0] + ... of its storage.
struct View {
  std::uint64_t offset = 0;
  Shape shape;
  std::vector<std::uint64_t> strides;

  auto operator<=>(const View&) const = default;
};

/// A slice, transpose or broadcast of `storage`, whose type must have one element to a block.
/// Throws `FormatError` if the view reaches outside it. Reads take a bounded amount of memory.
Tensor strided_view(const Tensor& storage, const View& view);

/// The strides of a contiguous column-major array.
std::vector<std::uint64_t> column_major_strides(const Shape& shape);

}  // namespace weightcast
