#pragma once

// The files that models are made of, known by their names and their contents together.

#include <filesystem>

#include "io/files.h"

namespace weightcast::io {

/// Whether a file has a name that models use, and starts as such a file does. Names that private
/// files have too, such as config.json, need contents that only a model's have.
bool is_part_of_a_model(const Files& files, const std::filesystem::path& path);

}  // namespace weightcast::io
