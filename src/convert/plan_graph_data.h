#pragma once

// Works out which data files may go when a graph is replaced. An ONNX graph may give its data files
// any names, and share them with other graphs.

#include "weightcast/convert.h"

namespace weightcast {

/// Marks as superseded the data files that only the replaced graphs need. Throws `UsageError` if
/// the plan would write over the data of a graph that stays.
void plan_graph_data(const Origin& source, Plan& plan);

}  // namespace weightcast
