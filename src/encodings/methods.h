#pragma once

// The settings of quantized models that weightcast understands. Any other may change what the codes
// mean, and so stops them from being decoded.

#include <string>

#include "core/text/json.h"

namespace weightcast::encodings {

/// The quantization_config in a model's config, or null.
Json quantization_config_in(const Json& config);

/// The quant_method of a quantization_config, in lower case; empty if it names none.
std::string method_of(const Json& quantization);

/// The method or option that is not understood, for a message; empty if there is none.
std::string unknown_in_config(const Json& quantization);

/// Like `unknown_in_config`, for the settings that ComfyUI keeps for one layer.
std::string unknown_in_description(const Json& description);

}  // namespace weightcast::encodings
