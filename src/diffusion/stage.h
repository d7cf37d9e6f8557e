#pragma once

// Runs one graph of a pipeline, and compiles it on first use.

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "diffusion/batch.h"
#include "diffusion/config.h"
#include "weightcast/generate.h"

namespace weightcast::diffusion {

using Feed = std::map<std::string, Batch>;

/// One graph of a pipeline. It takes and gives floats, whatever the graph's own types.
class Stage {
 public:
  static bool is_in(const Model& pipeline, std::string_view name);

  Stage(const Model& pipeline, const std::string& name, const PipelineOptions& options);

  /// For a graph that is not one of the pipeline's files.
  Stage(std::string name, LoadedGraph graph, const PipelineOptions& options);

  const std::string& name() const { return name_; }
  const GraphInfo& graph() const { return graph_; }
  Config config() const;

  /// Null if there is none.
  const Port* input(std::string_view name) const;

  /// An input's extent along an axis, if the graph fixes it.
  std::optional<std::size_t> fixed(std::string_view input_name, std::size_t axis) const;

  /// Overrules any lower precision that was asked for, or that the graph was exported in.
  void keep_in_f32();

  /// Applies `amend` to the graph in memory before each compilation. Does nothing if `amend`
  /// returns false.
  void amend_with(bool (*amend)(LoadedGraph&), const Context& context);

  /// Compiles the graph for inputs like these, unless it is compiled for them already.
  void prepare(const Feed& feed, const Context& context);

  /// Throws `ValueError` if an output is not finite.
  std::vector<Batch> run(const Feed& feed, const std::vector<std::string>& outputs,
                         const Context& context);

  /// Like `run`, for rows that do not depend on each other. Runs one row at a time, which saves
  /// memory, or as many as a static graph takes.
  std::vector<Batch> run_rows(const Feed& feed, const std::vector<std::string>& outputs,
                              const Context& context);

  /// Absent until the graph is compiled.
  std::optional<SessionProperties> properties() const;

 private:
  void require_finite(const Batch& output) const;

  const Model* pipeline_ = nullptr;
  std::string name_;
  GraphInfo graph_;
  bool (*amend_)(LoadedGraph&) = nullptr;
  /// The graph's bytes for the next compilation, which consumes them.
  std::optional<LoadedGraph> loaded_;
  SessionOptions options_;
  bool is_static_ = false;
  /// Whether `graph_` has F32 where the file has a narrower type.
  bool is_widened_ = false;
  std::unique_ptr<Session> session_;
};

}  // namespace weightcast::diffusion
