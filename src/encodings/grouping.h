#pragma once

// Converts between a file's stored tensors and weights that carry their scales with them.

#include "weightcast/model.h"

namespace weightcast::encodings {

/// Turns each quantized weight and its companions into one tensor with an `Encoding`. The tensors
/// of a scheme that is unknown stay listed, but are `undecoded`, so no scale can be lost.
Model group(Model stored);

/// The reverse of `group`: replaces every encoded weight with its stored parts.
Model expand(Model model);

/// The names that ComfyUI gives its marker tensor, a layer's tensor of settings and its metadata.
inline constexpr std::string_view marker_name = "scaled_fp8";
inline constexpr std::string_view settings_name = "comfy_quant";
inline constexpr const char* descriptions_key = "_quantization_metadata";

}  // namespace weightcast::encodings
