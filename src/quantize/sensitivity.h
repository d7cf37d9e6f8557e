#pragma once

// Weighs tensors by their role, so that --size spends its bytes where error does the most harm.

#include "families/recognition.h"

namespace weightcast {

/// How much a tensor's relative squared error harms the model's output, with 1 for an average
/// layer.
class Sensitivity {
 public:
  Sensitivity(const Model& model, const Recognition& traits);

  /// `is_guided` says whether an importance matrix will guide the tensor's quantizer.
  double of(const NamedTensor& entry, bool is_guided) const;

 private:
  /// The tensor's role in its family if that is a particular one, and else its role by the general
  /// rules.
  Role role_of(const NamedTensor& entry) const;

  const Recognition& traits_;
  Roles roles_;
  bool embedding_is_head_;
  /// The sum of the layers' sensitivities, divided by the number of their weights.
  double mean_per_weight_ = 0;
};

}  // namespace weightcast
