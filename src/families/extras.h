#pragma once

// Knows the tensors that ordinary files carry beside their weights.

#include <string_view>

#include "weightcast/model.h"

namespace weightcast {

/// Tensors that are no weights, but change by their presence how a model is sampled.
bool is_sampling_marker(std::string_view name);

/// False for moving averages, schedules, markers, tokenizers and buffers that loaders compute anew.
bool is_weight(const NamedTensor& entry);

}  // namespace weightcast
