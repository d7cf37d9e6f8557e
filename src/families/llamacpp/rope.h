#pragma once

// The scaling of rotary positions, which llama.cpp keeps in keys or, for Llama 3, in a tensor.

#include "core/text/json.h"
#include "weightcast/model.h"

namespace weightcast::llamacpp {

inline constexpr const char* rope_tensor = "rope_freqs.weight";

/// Throws `UnsupportedError` for a kind of scaling that llama.cpp would not reproduce.
void write_rope_scaling(const Json& config, Model& model);

/// The config's "rope_scaling", or null. Throws `UnsupportedError` if the tensor fits no usual one.
Json read_rope_scaling(const Model& model, const Json& config);

}  // namespace weightcast::llamacpp
