#pragma once

#include <span>
#include <vector>

#include "adapters/adapter.h"

namespace weightcast::adapters {

/// One patch that adds exactly what these do to the same weight. Factors are laid side by side,
/// since adding them would bring in the products of one adapter's with another's.
Patch sum_of(std::span<const Patch> patches);

/// With one patch for each tensor, in the order of their first mention. A replacement stays apart,
/// before what is added to it.
std::vector<Patch> summed_by_tensor(std::vector<Patch> patches);

/// With the scale in its factors, shared between them so that F16 would not underflow.
Product folded(const Product& product, double scale);

}  // namespace weightcast::adapters
