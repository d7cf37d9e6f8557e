#pragma once

// Enters the built-in families in the loaders that their `programs` name.

#include <vector>

#include "families/targets/target.h"

namespace weightcast {

std::vector<Target> with_families(std::vector<Target> targets);

}  // namespace weightcast
