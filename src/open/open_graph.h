#pragma once

// The steps of `open` for graphs and exported folders.

#include <filesystem>
#include <optional>
#include <string_view>

#include "formats/graph/graph_file.h"
#include "open/opening.h"

namespace weightcast {

/// Gives a graph its config, and takes the version of transformers from there if the graph has
/// none.
void adopt_config(const std::optional<std::string>& text, GraphInfo& info);

Model open_graph_file(const Opening& opening, const std::filesystem::path& path,
                      const SharedBytes& bytes, const graphs::GraphFormat& format);

/// Throws `UsageError` if what was opened is weights alone.
void require_graph(const Origin& origin);

/// Nothing if the folder has no graph, or has other weights that come first.
std::optional<Model> open_export(const Opening& opening, const std::filesystem::path& folder);

}  // namespace weightcast
