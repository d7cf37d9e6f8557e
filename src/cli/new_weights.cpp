#include "cli/new_weights.h"

#include "cli/lora_options.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "weightcast/graph.h"

namespace weightcast::cli {

void NewWeights::describe(Parser& parser) {
  parser.option("--weights MODEL", "Fill an ONNX or OpenVINO graph with this model's weights",
                checkpoint_);
  parser.option("--exported-from MODEL", "The checkpoint that the graph was exported from",
                exported_from_);
  parser.repeated("--not-folded GLOB", "The export folded nothing into or out of these",
                  not_folded_);
}

Model NewWeights::put_into(Model graphs, const OpenOptions& reading,
                           const std::vector<std::string>& exclude, const Context& context) const {
  graphs = with_not_folded(std::move(graphs), not_folded_);
  if (checkpoint_.empty()) {
    if (!exported_from_.empty()) fail<UsageError>("--exported-from goes with --weights");
    return graphs;
  }
  std::optional<Model> exported;
  if (!exported_from_.empty()) {
    exported = open(path_from_text(exported_from_), for_another_file(reading), context);
  }
  return with_weights(graphs, open(path_from_text(checkpoint_), reading, context), exclude, context,
                      exported);
}

}  // namespace weightcast::cli
