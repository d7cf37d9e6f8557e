#pragma once

#include "families/traits.h"

namespace weightcast {

/// How much a tensor's relative squared error harms the model's output, with 1 for an average
/// layer.
class Sensitivity {
 public:
  Sensitivity(const Model& model, const Traits& traits);

  /// `is_guided` if an importance matrix will guide its search.
  double of(const NamedTensor& entry, bool is_guided) const;

 private:
  /// The family's role for it where it has a particular one, and else the general one.
  Role role_of(const NamedTensor& entry) const;

  const Traits& traits_;
  Roles roles_;
  bool embedding_is_head_;
  /// Of the layers, over all their weights.
  double mean_per_weight_ = 0;
};

}  // namespace weightcast
