#pragma once

// Quantizes a weight to ComfyUI's scaled FP8.

#include <optional>

#include "weightcast/values.h"

namespace weightcast {

/// A weight as E4M3 codes under one F32 scale that takes its largest magnitude to 448, in the
/// spelling that every version of ComfyUI reads. The first read takes a pass to find the scale.
Tensor to_scaled_fp8(const Tensor& tensor, std::optional<Clamp> clamp);

}  // namespace weightcast
