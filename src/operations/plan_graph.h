#pragma once

#include <filesystem>
#include <vector>

#include "weightcast/convert.h"
#include "weightcast/graph.h"

namespace weightcast {

/// Whether the output is to be a graph or an exported folder, and not weights alone.
bool writes_graphs(const Model& model, const std::filesystem::path& output,
                   const ConvertOptions& options);

/// `plan`, for such an output.
Plan plan_graphs(const Model& model, const std::filesystem::path& output,
                 const ConvertOptions& options);

}  // namespace weightcast
