#pragma once

// An ONNX graph may give its data files any names, and share them with other graphs.

#include "weightcast/convert.h"

namespace weightcast {

/// Adds to the plan the data of the graphs that it replaces, where nothing needs that any more.
/// Throws `UsageError` if it would write over the data of a graph that stays.
void plan_graph_data(const Origin& source, Plan& plan);

}  // namespace weightcast
