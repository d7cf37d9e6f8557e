#pragma once

#include "core/text/json.h"
#include "weightcast/graph.h"

namespace weightcast {

/// The field "export" of `inspect --json`.
Json report_of(const Export& exported);

}  // namespace weightcast
