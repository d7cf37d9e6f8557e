#pragma once

// How optimum and its relatives name the graphs of a folder.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "weightcast/model.h"

namespace weightcast::graphs {

struct GraphName {
  /// "decoder_model" of "openvino_decoder_model_quantized.xml".
  std::string stem;
  /// "quantized".
  std::string variant;
};

GraphName parse_graph_name(const std::filesystem::path& file);

/// Empty for a part that is not known.
std::string_view role_of(std::string_view part);

/// Whether the part is a tokenizer or a detokenizer, whose constants are not weights.
bool is_tokenizer(std::string_view part);

/// The parts other than tokenizers, as a message lists them.
std::vector<std::string> parts_with_weights(const Origin& origin);

}  // namespace weightcast::graphs
