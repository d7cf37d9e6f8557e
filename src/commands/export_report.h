#pragma once

// The JSON that describes an export's graphs, with their inputs and outputs.

#include "core/text/json.h"
#include "weightcast/graph.h"

namespace weightcast {

/// The field "export" of `inspect --json`.
Json report_of(const Export& exported);

}  // namespace weightcast
