#pragma once

#include "io/output.h"
#include "weightcast/convert.h"

namespace weightcast {

inline io::Destination destination_of(const Plan& plan) {
  io::Destination destination{plan.folder ? plan.output : "", {}, plan.superseded, plan.force};
  for (const PlannedFile& file : plan.files) destination.files.push_back({file.path, file.bytes});
  return destination;
}

}  // namespace weightcast
