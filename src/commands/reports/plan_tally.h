#pragma once

// Counts a plan's tensors by type, for both the text and the JSON report.

#include <map>
#include <string>

#include "weightcast/convert.h"
#include "weightcast/inspect.h"

namespace weightcast {

/// What a plan writes, by type, as `Inspection::types` has it for a model.
inline std::map<std::string, Tally> types_in(const Plan& plan) {
  std::map<std::string, Tally> types;
  for (const PlannedTensor& planned : plan.tensors) {
    types[std::string(planned.tensor.stored_type())].add(planned.tensor);
  }
  return types;
}

}  // namespace weightcast
