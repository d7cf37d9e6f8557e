#pragma once

// The configs that an output does not replace, and that loaders will still read together with it.

#include <filesystem>

#include "families/recognition.h"

namespace weightcast {

/// Throws `UsageError` if a config, a YAML or a pipeline's scheduler around `file` would stay and
/// contradict the model. An output that is a folder brings the configs that the model has.
void require_neighbours_agree(const Recognition& known, const std::filesystem::path& file,
                              bool to_folder);

}  // namespace weightcast
