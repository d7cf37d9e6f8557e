#pragma once

// Finds how a tuned model differs from its base, as the dense patches that `lora extract` reduces.

#include <string>
#include <vector>

#include "adapters/adapter.h"

namespace weightcast::adapters {

struct Difference {
  /// A dense patch for each tensor that differs.
  Adapter adapter;
  /// The squared norm of the differences that no adapter has a place for.
  double squared_loss = 0;
};

/// Reads both models once, to find what differs. They may have different namings.
Difference difference_of(const Model& base, const Model& tuned, const Context& context);

/// The sum of the squares of the values. Reads the whole tensor.
double squared_norm(const Tensor& values, Workspace& workspace);

}  // namespace weightcast::adapters
