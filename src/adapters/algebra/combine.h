#pragma once

// Adds several patches for one weight into a single patch, without loss.

#include <span>
#include <vector>

#include "adapters/adapter.h"

namespace weightcast::adapters {

/// One patch that adds exactly what these do to the same weight. Factors are laid side by side,
/// since adding them would bring in the products of one adapter's with another's.
Patch sum_of(std::span<const Patch> patches);

/// Sums the patches of each tensor, in the order of their first mention. A replacement is not
/// summed: it stays a patch of its own, before what is added to it.
std::vector<Patch> summed_by_tensor(std::vector<Patch> patches);

/// Multiplies the scale into the factors, sharing it between them so that F16 does not underflow.
Product folded(const Product& product, double scale);

}  // namespace weightcast::adapters
