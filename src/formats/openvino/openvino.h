#pragma once

// An OpenVINO IR is an XML file of layers and edges, and a file of the same stem, ending in .bin,
// in which each Const layer has a range. Equal constants share one range.

#include <string_view>

#include "formats/graph/graph_file.h"

namespace weightcast::openvino {

bool recognises(std::string_view head);
std::shared_ptr<graphs::GraphFile> read(const graphs::GraphInput& input);

}  // namespace weightcast::openvino
