#pragma once

// Checks that the change of a merged LoRA is not lost when the weights are rounded to their type.

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "transforms/keep_change.h"
#include "weightcast/context.h"
#include "weightcast/plan.h"

namespace weightcast {

class Survival {
 public:
  explicit Survival(const Plan& plan);
  Survival(const Survival&) = delete;
  Survival& operator=(const Survival&) = delete;

  /// The sample of a patched tensor as a first pass, which a job may run while it reads that tensor
  /// anyway. Null for any other tensor.
  const Tensor* sample_of(std::string_view name) const;

  /// Takes the samples that are still missing, and gives the share of the change that is left.
  /// Gives nothing if there is no change, and throws `ValueError` if most of it is lost. A loss of
  /// over `doubted_loss` is checked on a larger sample.
  std::optional<double> judge(double doubted_loss, const Context& context);

 private:
  void plan_samples(std::uint64_t runs);
  Overlap take_samples(const Context& context) const;

  const Plan& plan_;
  std::map<std::string_view, Tensor> samples_;
  /// What the samples found, for each of the plan's patched tensors.
  std::vector<Overlap> overlaps_;
};

}  // namespace weightcast
