#pragma once

// The values of the quantized weights that graphs hold, as lazy F32 tensors.

#include <cstdint>
#include <optional>

#include "formats/graph/net.h"

namespace weightcast::graphs {

/// (codes - zero_points) * scales, broadcast as in NumPy. Nothing if the scales vary in a way that
/// no quantizer makes them, or the zero points vary otherwise than they do.
std::optional<Tensor> dequantize_broadcast(const Tensor& codes, const Tensor& scales,
                                           const std::optional<Tensor>& zero_points);

/// ONNX's DequantizeLinear: one scale for the tensor, one per index along `axis`, or one per block
/// along it.
std::optional<Tensor> dequantize_linear(const Tensor& codes, const Tensor& scales,
                                        const std::optional<Tensor>& zero_points, std::int64_t axis,
                                        std::int64_t block);

/// The [out, in] matrix of a MatMulNBits node. Throws `FormatError` if its parts do not fit.
Tensor dequantize_nbits(const Node& node, const Tensor& codes, const Tensor& scales,
                        const std::optional<Tensor>& zero_points);

}  // namespace weightcast::graphs
