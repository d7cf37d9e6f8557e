#pragma once

// Cutting, joining and reordering along the first axis. Blocks do not cross rows, so quantized
// tensors keep their bytes. Where the stored form cannot survive (a scale for the whole tensor,
// pieces of different quantized types), the result has the exact values but must be given a type.

#include <cstdint>
#include <functional>
#include <vector>

#include "weightcast/tensor.h"

namespace weightcast {

/// Throws `FormatError` for a scalar.
std::uint64_t rows_of(const Tensor& tensor);

Tensor slice_rows(const Tensor& tensor, Range rows);

/// Throws `FormatError` unless the pieces agree in every other extent.
Tensor join_rows(std::vector<Tensor> pieces);

/// Row i of the result is row `source_of(i)` of the tensor.
Tensor permute_rows(const Tensor& tensor, std::function<std::uint64_t(std::uint64_t)> source_of);

/// Whether the tensor is stored in blocks, or in an encoding such as scaled FP8.
bool is_quantized(const Tensor& tensor);

/// Whether the tensor's stored form cannot be written, so that it must be given a type.
bool needs_a_type(const Tensor& tensor);

}  // namespace weightcast
