#pragma once

// Presents the constants of a graph as the tensors of a Model.

#include "graphs/graph.h"

namespace weightcast::graphs {

/// The graph's own constants, as its file has them.
Model stored_constants(const Graph& graph);

/// Binds the graph, and returns its weights with the names and shapes that they had in PyTorch.
Model list_weights(Graph& graph);

}  // namespace weightcast::graphs
