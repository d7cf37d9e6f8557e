#pragma once

// Checks that the change of a merged LoRA is not lost when the weights are rounded to their type.

#include <optional>

#include "weightcast/convert.h"

namespace weightcast {

/// How much of the LoRAs' change is still there after rounding, from a sample of each changed
/// tensor; nothing if there is no change. Throws `ValueError` if most of it is lost.
std::optional<double> measure_survival(const Plan& plan, const Context& context);

}  // namespace weightcast
