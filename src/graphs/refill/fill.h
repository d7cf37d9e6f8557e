#pragma once

// Giving one graph the tensors of one model.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "graphs/refill/checkpoint.h"

namespace weightcast::graphs {

struct Filling {
  /// A copy of the graph, whose bindings have the names that the source has confirmed.
  Graph graph;
  Alignment alignment;
  /// For each binding, its new tensor if it has one.
  std::vector<std::optional<Tensor>> tensors{};
  /// The source's names that the graph has a use for.
  std::set<std::string> taken{};
  /// The parameters that were recognised by their values alone.
  std::vector<std::string> by_value{};
  /// The bindings that are meant to keep their values.
  std::set<std::size_t> kept{};
  /// The source's names for the tensors that keep the graph's values: excluded, or unchanged.
  std::set<std::string> steady{};
  /// Where the graph is in the checkpoint that it was exported from, if that is given.
  std::optional<Alignment> exported{};

  /// The source's weights that are neither taken nor steady.
  std::vector<const NamedTensor*> leftovers() const;
  /// The tensor of the `exported` checkpoint, by the graph's name for it, or null.
  const Tensor* as_exported(const std::string& name) const;
};

/// A weight that `exclude` names keeps its values, even if one that it is tied to gets new ones.
/// Throws `UnsupportedError` if a parameter has another shape.
Filling fill(const Graph& graph, const Alignment& alignment, Globs& exclude);

/// Like `fill`, but first marks as proven the constants that equal their tensors in `exported`.
/// Throws `UnsupportedError` if a constant that differs stands for a parameter that changes.
Filling fill_as_exported(const Graph& graph, const Alignment& exported, const Alignment& alignment,
                         Globs& exclude);

/// Gives a place to the leftover gains and biases whose old values were all 1 or 0, so that the
/// exporter dropped their product or sum.
void reinstate_dropped(Filling& filling);

/// The leftovers that the graph shows signs of computing with, in some changed form.
/// `taken_elsewhere` is what the other graphs of the export have a use for.
std::vector<std::string> folded_away(const Filling& filling,
                                     const std::set<std::string>& taken_elsewhere);

}  // namespace weightcast::graphs
