#pragma once

// Symmetric 8-bit quantization, with a scale for each index along an axis or one for all weights.

#include "core/job/first_pass.h"
#include "encodings/decoding.h"

namespace weightcast::encodings {

inline constexpr float largest_int8 = 127;
inline constexpr float largest_fp8 = 448;

/// A pass that finds the largest magnitude for each index along `axis`, and refuses NaN and
/// infinity.
FirstPass channel_peaks(const Tensor& values, std::size_t axis);

/// F32 `values` as I8 or F8_E4M3 codes under `scales`. Reading the codes measures the loss.
Rewritten encode_channels(const Tensor& values, const Tensor& scales,
                          std::optional<std::size_t> axis, DType dtype, const Guide& guide);

}  // namespace weightcast::encodings
