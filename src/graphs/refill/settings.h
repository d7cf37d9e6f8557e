#pragma once

// The settings of a model that no shape shows, and that an export has built into its graph.

#include "graphs/refill/checkpoint.h"

namespace weightcast::graphs {

/// Throws `UnsupportedError` if the graph's config and the source's disagree on such a setting.
void require_same_settings(const Graph& graph, const Source& source);

}  // namespace weightcast::graphs
