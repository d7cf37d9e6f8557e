#pragma once

// An exporter computes ahead whatever depends on parameters alone, and keeps only the result. So a
// graph follows new weights only if each of its float constants is accounted for: it is a parameter
// as it is, or the parameters that change have no part in it.

#include "graphs/refill/fill.h"

namespace weightcast::graphs {

/// Throws `UnsupportedError` unless the graph computes what the source's weights do, apart from
/// those that were excluded. Marks the bindings that took new tensors as proven.
void prove_filled(Filling& filling);

/// Throws `UnsupportedError` if a constant may have been computed from a weight that a LoRA
/// changed.
void prove_patched(const Graph& graph, const Model& model);

}  // namespace weightcast::graphs
