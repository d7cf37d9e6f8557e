#pragma once

// Where pip and conda put shared libraries.

#include <filesystem>
#include <string_view>
#include <vector>

#include "io/os/os.h"

namespace weightcast::io {

/// The folders of Python packages under the root of a virtual or conda environment.
std::vector<std::filesystem::path> package_folders_in(const std::filesystem::path& environment);

/// The folders from which `python3` would import. This starts it; empty if there is none.
std::vector<std::filesystem::path> package_folders_of_python();

/// The files of a library such as "onnxruntime" in a folder, with or without a version in their
/// names, the newest first.
std::vector<std::filesystem::path> libraries_in(const std::filesystem::path& folder,
                                                std::string_view name);

}  // namespace weightcast::io
