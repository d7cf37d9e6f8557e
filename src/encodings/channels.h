#pragma once

// Symmetric 8-bit quantization, with a scale for each index along an axis or one for all weights.

#include <functional>
#include <vector>

#include "encodings/scheme.h"

namespace weightcast::encodings {

inline constexpr float largest_int8 = 127;
inline constexpr float largest_fp8 = 448;

/// The largest magnitude in each channel of F32 `values`, after `finish` has changed the list.
/// It takes a first pass, which refuses NaN and infinity.
Tensor peaks_of(const Tensor& values, std::optional<std::size_t> axis,
                std::function<void(std::vector<float>&)> finish = {});

/// F32 `values` divided by their channels' scales, as I8 or F8_E4M3. Reading measures the loss.
Tensor channel_codes(const Tensor& values, const Tensor& scales, std::optional<std::size_t> axis,
                     DType dtype, Rounding rounding);

}  // namespace weightcast::encodings
