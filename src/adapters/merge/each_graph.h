#pragma once

// Merges adapters into a model that was exported as several graphs. A layer may be in any number of
// them: a decoder with past repeats nearly all of the one without.

#include <span>

#include "weightcast/lora.h"

namespace weightcast::adapters {

bool is_cut_into_graphs(const Model& model);

/// `merge`, for such a model. A module is unmatched only if no graph has its layer.
Merged merge_into_each_graph(const Model& model, std::span<const Lora> loras, bool allow_unmatched,
                             const Context& context);

}  // namespace weightcast::adapters
