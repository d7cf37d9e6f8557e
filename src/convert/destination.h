#pragma once

// Describes a plan's files in the form that `io::Output` takes.

#include "convert/replacing.h"
#include "io/output/output.h"
#include "weightcast/convert.h"

namespace weightcast {

/// The result holds a reference to `plan`, and must not outlive it.
inline io::Destination destination_of(const Plan& plan) {
  io::Destination destination{plan.folder ? plan.output : "",
                              {},
                              [&plan] { return superseded_now(plan); },
                              plan.force,
                              plan.input};
  for (const PlannedFile& file : plan.files) destination.files.push_back({file.path, file.bytes});
  return destination;
}

}  // namespace weightcast
