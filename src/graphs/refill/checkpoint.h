#pragma once

// Finding a graph's model in a checkpoint: the component, the naming and the prefix.

#include <optional>
#include <string>
#include <vector>

#include "core/text/pattern.h"
#include "graphs/graph.h"

namespace weightcast::graphs {

/// One model of a checkpoint, in one naming.
struct Source {
  Model model;
  /// Its name in a pipeline; empty unless the checkpoint holds several models.
  std::string component;
  /// The names that `--exclude` has taken out of the model.
  std::vector<std::string> left_out{};

  bool is_matched(Globs& globs, const std::string& name) const {
    return globs.match(name) || globs.match(component + "/" + name);
  }
};

/// Lists the models of a checkpoint, in each naming that a graph may use. `config` is the graph's,
/// and supplies the settings that the checkpoint's weights do not show.
std::vector<Source> sources_in(const Model& checkpoint, const std::optional<std::string>& config,
                               const Context& context);

/// The layer weights in a single-file checkpoint that belong to none of its recognised models.
std::vector<std::string> stray_weights(const Model& checkpoint, const Context& context);

/// Maps names between a graph and a source, whose wrappers give each side its own prefix.
struct Alignment {
  const Source* source;
  std::string in_graph;
  std::string in_source;

  std::string to_source(const std::string& name) const;
  std::string to_graph(const std::string& name) const;
};

/// What a pipeline calls the model that the graph was exported from.
std::string component_of(const Graph& graph);

/// Finds the source and prefixes that match the most of the graph's weights. Returns nothing if
/// none match or, with `needs_most`, if fewer than half fit. Throws `UsageError` on a tie.
std::optional<Alignment> align(const Graph& graph, const std::vector<Source>& sources,
                               bool needs_most);

}  // namespace weightcast::graphs
