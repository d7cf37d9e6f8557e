#pragma once

// Restores shapes that ggml has lost. ggml keeps four extents and no rank, so a tensor loses its
// leading extents of 1, or has its first two extents multiplied.

#include <map>
#include <string>

#include "families/parts.h"

namespace weightcast {

/// The true shape of each tensor that has a lower rank than its family gives it.
std::map<std::string, Shape> lost_shapes(const Model& model, const std::vector<Part>& parts);

Model with_shapes(const Model& model, const std::map<std::string, Shape>& shapes);

}  // namespace weightcast
