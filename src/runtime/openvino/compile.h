#pragma once

// Reads and compiles a graph with OpenVINO, and reports the properties of the result.

#include "runtime/backend.h"
#include "runtime/openvino/api.h"

namespace weightcast::runtime::ov {

/// The result may point into the job's bytes.
Owned<Graph> read_graph(Core* core, Compilation& job);

/// Compiles the graph with the job's device, precision, threads, cache and settings.
Owned<Compiled> compile(Core* core, Graph* graph, const Compilation& job);

SessionProperties properties_of(Core* core, Compiled* compiled, const std::string& device);

}  // namespace weightcast::runtime::ov
