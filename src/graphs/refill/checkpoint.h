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

/// `config` is the graph's, for what a checkpoint's weights do not show.
std::vector<Source> sources_in(const Model& checkpoint, const std::optional<std::string>& config,
                               const Context& context);

/// The layers' weights that lie beside the known models of a single file, and are of none of them.
std::vector<std::string> stray_weights(const Model& checkpoint, const Context& context);

/// Wrappers put prefixes before the names on both sides.
struct Alignment {
  const Source* source;
  std::string in_graph;
  std::string in_source;

  std::string to_source(const std::string& name) const;
  std::string to_graph(const std::string& name) const;
};

/// What a pipeline calls the model that the graph was exported from.
std::string component_of(const Graph& graph);

/// The way in which the most of the graph's weights are found. Nothing if none is or, with
/// `needs_most`, if less than half of them fit. Throws `UsageError` if two ways are as good.
std::optional<Alignment> align(const Graph& graph, const std::vector<Source>& sources,
                               bool needs_most);

}  // namespace weightcast::graphs
