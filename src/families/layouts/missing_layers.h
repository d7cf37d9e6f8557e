#pragma once

// Finds the blocks and layers that a damaged or partly downloaded model lacks.

#include <string>
#include <vector>

#include "families/parts.h"

namespace weightcast {

/// What the part's own blocks show to be missing: a block whose number is skipped, or a layer that
/// all the other blocks of a denoiser's stack have. Empty for a whole model.
Strings missing_layers(const Model& model, const std::vector<Part>& parts, const Part& part);

}  // namespace weightcast
