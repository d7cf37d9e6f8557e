#pragma once

#include "core/json.h"
#include "weightcast/graph.h"

namespace weightcast {

/// The field "export" of `inspect --json`.
Json report_of(const Export& exported);

}  // namespace weightcast
