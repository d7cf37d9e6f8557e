#pragma once

// The count of transferred files that `pull` and `push` print.

#include <string>
#include <vector>

#include "weightcast/hub.h"

namespace weightcast::cli {

/// "3 files, 1.2 GiB", counting only the files whose `transferred` has the given value.
std::string tally_text(const std::vector<HubFile>& files, bool transferred);

}  // namespace weightcast::cli
