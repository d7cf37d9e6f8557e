#pragma once

// Checking names, types and shapes against what a graph declares. These throw `UsageError`.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/backend.h"

namespace weightcast::runtime {

/// The only graph, or the one that is this part.
GraphInfo find_graph(const Model& graphs, std::string_view part);

/// Finds a port by its name or an alias; null if there is none.
const Port* find_port(const std::vector<Port>& ports, std::string_view name);

std::size_t input_index(const GraphInfo& graph, std::string_view name);
std::size_t output_index(const GraphInfo& graph, std::string_view name);

/// Whether the port's values are of a `DType`, or of a type that the graph does not declare.
bool is_tensor(const Port& port);

bool fits(const Port& port, const Shape& shape);

/// Fixes an input at `shape`, which must be one that it accepts.
void make_static(Port& input, const Shape& shape);

std::vector<BoundInput> bind_inputs(const GraphInfo& graph, const Model& inputs);

/// A line for each port, each after a line break.
std::string port_lines(const std::vector<Port>& ports);

}  // namespace weightcast::runtime
