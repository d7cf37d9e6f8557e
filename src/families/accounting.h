#pragma once

// Decides among the families whose signs fit a model, by which of them accounts for its weights.

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "families/parts.h"

namespace weightcast {

/// For each prefix, the families whose signs fit there, in the order to try them. A prefix comes
/// before the shorter ones that it starts with.
using Rivals = std::map<std::string, std::vector<Part>, std::greater<>>;

/// At each prefix, the first family that accounts for all the weights or else, as a relative, the
/// one that accounts for the most. There is none if even that one knows under half of them.
std::vector<Part> accounted_parts(const Model& model, const Rivals& rivals);

}  // namespace weightcast
