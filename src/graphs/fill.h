#pragma once

// Giving one graph the tensors of one model.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "graphs/checkpoint.h"

namespace weightcast::graphs {

struct Filling {
  /// With the names that the source has confirmed.
  Graph graph;
  Alignment alignment;
  /// For each binding, its new tensor if it has one.
  std::vector<std::optional<Tensor>> tensors{};
  /// The source's names that the graph has a use for.
  std::set<std::string> taken{};
  /// The parameters that were recognised by their values alone.
  std::vector<std::string> by_value{};

  /// The source's weights that are not taken.
  std::vector<const NamedTensor*> leftovers() const;
};

/// A weight that `exclude` names keeps its values, even if one that it is tied to gets new ones.
/// Throws `UnsupportedError` if a parameter has another shape.
Filling fill(const Graph& graph, const Alignment& alignment, Globs& exclude);

/// Gives a place to the leftover gains and biases whose old values were all 1 or 0, so that the
/// exporter dropped their product or sum.
void reinstate_dropped(Filling& filling);

/// The leftovers that the graph shows signs of computing with, in some changed form.
/// `taken_elsewhere` is what the other graphs of the export have a use for.
std::vector<std::string> folded_away(const Filling& filling,
                                     const std::set<std::string>& taken_elsewhere);

/// The parameters that got new values, while a constant beside them kept its old ones.
struct PartlyFolded {
  /// The constant's values follow from the parameter's.
  std::vector<std::string> evident;
  /// It may as well be a buffer.
  std::vector<std::string> possible;
};

PartlyFolded partly_folded(const Filling& filling);

}  // namespace weightcast::graphs
