#pragma once

// The part of `inspect`'s text that describes ONNX and OpenVINO graphs.

#include <string>

#include "weightcast/graph.h"

namespace weightcast::cli {

/// A block for each graph, with its versions, inputs and outputs.
std::string graphs_text(const Export& exported);

}  // namespace weightcast::cli
