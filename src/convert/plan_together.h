#pragma once

// Plans one model's outputs in several types.

#include <span>
#include <vector>

#include "convert/release/names.h"

namespace weightcast {

/// Gives what `plan` does for each output, but merges once, and arranges once for each kind of
/// container. The plans share their weights, so that `execute` reads each once.
std::vector<Plan> plan_together(const Model& model, std::span<const TypedOutput> outputs,
                                ConvertOptions options, const Context& context);

}  // namespace weightcast
