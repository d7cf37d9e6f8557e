#pragma once

// Builds a graph's files in memory for a runtime. ONNX Runtime computes in a graph's own types, so
// a graph exported in F16 or BF16 must be rewritten to run in F32.

#include <optional>
#include <string_view>

#include "weightcast/graph.h"

namespace weightcast {

/// Describes the graph that `load_in_f32` gives; nothing if that would be the graph as it is.
std::optional<GraphInfo> info_in_f32(const Model& graphs, std::string_view part);

/// Like `load_graph`, but an ONNX graph gets F32 in place of F16 and BF16, in its ports too.
LoadedGraph load_in_f32(const Model& graphs, std::string_view part, const Context& context);

}  // namespace weightcast
