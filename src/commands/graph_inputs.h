#pragma once

// Opening ONNX and OpenVINO graphs with other weights, for `convert`, `run` and `generate`.

#include <filesystem>
#include <string>
#include <string_view>

#include "commands/lora_inputs.h"
#include "weightcast/generate.h"
#include "weightcast/session.h"

namespace weightcast::commands {

struct NewWeights {
  Source checkpoint;
  Source exported_from;
  Words not_folded;

  void describe(Fields& fields);

  /// Fills the graphs from the checkpoint, if one was given, which is opened with `reading`.
  Model put_into(Model graphs, const OpenOptions& reading, const Words& exclude,
                 const Job& job) const;
};

/// The options of graphs that are to be run.
struct GraphInputs {
  SessionOptions session;
  NewWeights weights;
  Words exclude;
  LoraInputs loras;
  OpenOptions reading;

  void describe(Fields& fields);

  /// Opens the graphs as `open_graphs` does, and gives them their weights.
  Model open(const std::filesystem::path& path, std::string_view file, const Job& job) const;
};

/// The options of a pipeline that is to make pictures.
struct PipelineInputs {
  GraphInputs graphs;
  /// Each is FILE[:TOKEN], or a list of a token and a source.
  std::vector<Given> embeddings;
  PipelineOptions options;
  bool no_safety_checker = false;

  void describe(Fields& fields);

  Pipeline open(const std::filesystem::path& path, const Job& job) const;
};

}  // namespace weightcast::commands
