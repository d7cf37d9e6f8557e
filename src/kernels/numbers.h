#pragma once

// The values of a tensor of any type, as floats or as doubles.

#include <cstddef>
#include <span>

#include "weightcast/tensor.h"

namespace weightcast::kernels {

/// Values are converted this many at a time, so that they stay in the first-level cache.
inline constexpr std::size_t tile_elements = 2048;

bool is_decodable(DType dtype);

/// Whether F32 would lose some of the type's values, or the type is complex.
bool needs_doubles(DType dtype);

/// 2 for complex types, else 1.
std::size_t numbers_per_element(DType dtype);

/// Fills `out` from the bytes of a decodable type.
void decode(DType dtype, const std::byte* in, std::span<float> out);
void decode(DType dtype, const std::byte* in, std::span<double> out);

/// Reads and decodes elements of a real type from `first` on.
void read_floats(const Tensor& tensor, std::uint64_t first, std::span<float> out,
                 Workspace& workspace);

/// Throws `UnsupportedError` unless the tensor's values can be had.
void require_decodable(const Tensor& tensor);

}  // namespace weightcast::kernels
