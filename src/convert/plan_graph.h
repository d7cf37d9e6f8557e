#pragma once

// Plans a conversion whose output is an ONNX or OpenVINO graph, or an exported folder.

#include <filesystem>
#include <string>

#include "weightcast/convert.h"
#include "weightcast/graph.h"

namespace weightcast {

/// "onnx" or "openvino" if the output's name or the options ask for one of them; else empty.
std::string graph_format_asked(const std::filesystem::path& output, const ConvertOptions& options);

/// Whether the output is to be a graph or an exported folder, and not weights alone.
bool writes_graphs(const Model& model, const std::filesystem::path& output,
                   const ConvertOptions& options);

/// Does the work of `plan` where `writes_graphs` is true.
Plan plan_graphs(const Model& model, const std::filesystem::path& output,
                 const ConvertOptions& options, const Context& context);

}  // namespace weightcast
