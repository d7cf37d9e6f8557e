#pragma once

// Finds the files in a model's folder that go along with its weights, such as configs and
// tokenizers.

#include <filesystem>
#include <functional>
#include <string_view>
#include <vector>

#include "io/files.h"
#include "weightcast/model.h"

namespace weightcast {

/// Whether a name is that of a config, a tokenizer's file or a model's code.
bool is_read_by_loaders(std::string_view name);

/// Whether a name is that of weights or a graph in a form that is not a row of the formats' table,
/// or of what a runtime compiled from them. Beside converted weights, these would go stale.
bool is_other_weights(std::string_view name);

/// The files in a model's folder and a few levels below it. `takes` is asked about each file and
/// folder that is not hidden, by its path within `folder`. A dead link to a file that loaders read
/// becomes a side file that throws when it is read.
std::vector<SideFile> side_files_under(
    const io::Files& files, const std::filesystem::path& folder,
    const std::function<bool(const std::filesystem::path& place)>& takes);

}  // namespace weightcast
