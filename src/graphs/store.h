#pragma once

// Writes the tensors of a Model back into its graph, in the types that were asked for.

#include <string>
#include <vector>

#include "core/text/pattern.h"
#include "graphs/graph.h"
#include "weightcast/convert.h"

namespace weightcast::graphs {

/// What `--type`, `--rule` and `--clamp` ask of a graph's weights.
class GraphTypes {
 public:
  /// Throws `UsageError` for a type that graphs do not take.
  explicit GraphTypes(const ConvertOptions& options);

  /// Nothing if the weight is to stay as it is stored.
  std::optional<Form> form_for(const std::string& name) const;

  std::optional<Clamp> clamp;

 private:
  std::optional<Form> form_;
  std::vector<std::pair<Pattern, std::optional<Form>>> rules_;
};

bool has_new_weights(const Graph& graph, const Model& model);

/// Throws `UnsupportedError` if the graph would compute wrongly with other weights.
void require_refillable(const Graph& graph);

/// Whether any node takes a constant in F16 or BF16.
bool computes_in_half(const Graph& graph);

struct Saving {
  std::string file_name;
  /// Weights go outside the graph only where the format leaves no choice.
  bool in_one_file = false;
  /// Whether to widen a 16-bit ONNX graph to F32, as `Edits::in_f32` does.
  bool in_f32 = false;
  TextFilter keep_text{};
};

/// Lays out the graph's files, with a new constant for each tensor that the model has replaced.
GraphLayout lay_out(const Graph& graph, const Model& model, const GraphTypes& types,
                    const Saving& saving);

}  // namespace weightcast::graphs
