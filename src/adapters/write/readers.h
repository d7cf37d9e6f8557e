#pragma once

// Which adapters each program applies in full. A program passes over the keys that it does not
// know, so a mismatch shows only as a weaker effect.

#include <string>
#include <vector>

#include "families/targets/target.h"

namespace weightcast::adapters {

/// Why the program is not known to apply all of the adapter or embedding; empty if it is.
std::vector<std::string> obstacles_to_applying(const Target& target, const Model& adapter,
                                               Container container, const Context& context);

}  // namespace weightcast::adapters
