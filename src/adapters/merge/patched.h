#pragma once

// Weights with changes applied, computed chunk by chunk in F32.

#include <memory>

#include "adapters/adapter.h"
#include "adapters/factors.h"

namespace weightcast::adapters {

/// `weight` is in F32, and has as many rows and columns as the patch's change. At a strength of 1,
/// trained tokens may also follow its last row.
Tensor patched(const Tensor& weight, const Patch& patch, double strength,
               const std::shared_ptr<FactorCache>& cache);

/// What a change that is a sum adds.
Tensor values_of(const Change& change);

}  // namespace weightcast::adapters
