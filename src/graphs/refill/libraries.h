#pragma once

// The models of diffusers and transformers whose code is known to use each weight as it is.

#include <set>
#include <string>
#include <string_view>

#include "graphs/graph.h"

namespace weightcast::graphs {

/// Finds the modules of a graph that are such models, by the names of their layers.
class LibraryModels {
 public:
  explicit LibraryModels(const Graph& graph);

  bool contain(std::string_view module) const;

  /// Whether the parameter belongs to one of these models, which uses it without changing it.
  bool use_as_it_is(std::string_view parameter) const;

 private:
  std::set<std::string, std::less<>> roots_;
};

/// Whether a model works the tensor out from its config. Older checkpoints saved those too.
bool is_derived_from_config(std::string_view name);

}  // namespace weightcast::graphs
