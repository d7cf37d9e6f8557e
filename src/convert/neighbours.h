#pragma once

// The configs that an output does not replace, and that loaders will still read together with it.

#include <filesystem>

#include "weightcast/context.h"
#include "weightcast/model.h"

namespace weightcast {

/// Throws `UsageError` if a config, a YAML or a pipeline's scheduler around `file` would stay and
/// contradict `model`. An output that is a folder brings the configs that the model has.
void require_neighbours_agree(const Model& model, const std::filesystem::path& file, bool to_folder,
                              const Context& context);

}  // namespace weightcast
