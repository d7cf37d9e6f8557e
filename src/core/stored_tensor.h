#pragma once

// Tensors that are read straight from a file or from memory, in either byte order.

#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/byte_source.h"
#include "weightcast/tensor.h"

namespace weightcast {

/// A tensor that lies contiguously in `bytes`; throws unless all of it is there. Reading it is one
/// positional read into the caller's buffer.
Tensor stored_tensor(DType dtype, Shape shape, const SharedBytes& bytes, std::uint64_t offset,
                     std::endian order = std::endian::little);

/// Where the bytes lie that reading the tensor would give; nothing if any of them is computed.
std::optional<Extent> extent_of(const Tensor& tensor);

/// All of `bytes`, or of `text`, as a vector of U8.
Tensor byte_tensor(const SharedBytes& bytes);
Tensor byte_tensor(std::string_view text);

}  // namespace weightcast
