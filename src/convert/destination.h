#pragma once

// Describes a plan's files in the form that `io::Output` takes.

#include <algorithm>
#include <span>

#include "convert/replacing.h"
#include "io/disk.h"
#include "io/input.h"
#include "io/output/output.h"
#include "weightcast/convert.h"

namespace weightcast {

/// The result holds a reference to the plans, and must not outlive them. The folder of a release is
/// made if it is missing, and then appears with its files.
inline io::Destination destination_of(std::span<const Plan> plans, bool is_release) {
  const auto superseded = [plans] {
    std::vector<std::filesystem::path> paths;
    for (const Plan& plan : plans) {
      std::ranges::copy(superseded_now(plan), std::back_inserter(paths));
    }
    return paths;
  };
  const Plan& first = plans.front();
  const std::filesystem::path around = io::parent_of(first.output);
  const bool makes_folder = is_release && !io::exists(around);
  io::Destination destination{first.folder   ? first.output
                              : makes_folder ? around
                                             : "",
                              {},
                              superseded,
                              std::ranges::all_of(plans, &Plan::force),
                              first.input};
  for (const Plan& plan : plans) {
    for (const PlannedFile& file : plan.files) destination.files.push_back({file.path, file.bytes});
  }
  return destination;
}

inline io::Destination destination_of(const Plan& plan) {
  return destination_of({&plan, 1}, false);
}

}  // namespace weightcast
