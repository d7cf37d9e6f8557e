#pragma once

// What `run` and `generate` share: the options for the graphs' weights, and the runtime's name.

#include <string>
#include <string_view>
#include <vector>

#include "cli/console.h"
#include "cli/lora_options.h"
#include "cli/new_weights.h"
#include "cli/parser.h"
#include "weightcast/session.h"

namespace weightcast::cli {

/// "openvino 2026.1.0, CPU, precision f32".
std::string runtime_text(const SessionProperties& properties);

/// Opens graphs, and gives them the weights that the command line names.
class GraphOpener {
 public:
  void describe(Parser& parser);

  Model open(const std::string& path, std::string_view file, Console& console,
             const Context& context) const;

  /// Options for opening any file but the graphs. They lack --revision, which is the graphs' own.
  OpenOptions for_other_files() const;

  const HubOptions& hub() const { return reading_.hub; }

  /// The names of the checkpoint and LoRAs that were applied, to be recorded in a picture.
  std::vector<std::pair<std::string, std::string>> settings() const;

 private:
  NewWeights weights_;
  std::vector<std::string> exclude_;
  LoraArguments loras_;
  bool allow_unmatched_ = false;
  OpenOptions reading_;
};

}  // namespace weightcast::cli
