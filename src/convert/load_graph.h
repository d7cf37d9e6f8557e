#pragma once

// ONNX Runtime computes in a graph's own types, so F32 takes another graph than the one exported in
// F16 or BF16.

#include <optional>
#include <string_view>

#include "weightcast/graph.h"

namespace weightcast {

/// The part as `load_in_f32` gives it; nothing if that would change nothing.
std::optional<GraphInfo> info_in_f32(const Model& graphs, std::string_view part);

/// Like `load_graph`, but an ONNX graph has F32 in place of those types, in its ports too.
LoadedGraph load_in_f32(const Model& graphs, std::string_view part, const Context& context);

}  // namespace weightcast
