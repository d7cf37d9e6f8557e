#pragma once

// Enters the built-in families in the loaders that their `programs` name.

#include <vector>

#include "families/targets/target.h"

namespace weightcast {

/// The target's loaders with their families. They are kept apart from the table, since every start
/// lists the targets and must not parse the families for that.
const std::vector<Loader>& enrolled_loaders(const Target& target);

}  // namespace weightcast
