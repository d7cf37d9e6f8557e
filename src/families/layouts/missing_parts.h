#pragma once

// The components that a pipeline's model_index.json lists and its folder lacks.

#include <string>
#include <vector>

#include "weightcast/model.h"

namespace weightcast {

/// The listed components that have no files, or have a config.json but no weights.
std::vector<std::string> missing_components(const Model& pipeline);

/// Throws `FormatError` if the output would need a missing component. The globs are those of
/// `--include` and `--exclude`, by which the user does without one.
void require_whole_pipeline(const Model& pipeline, bool to_folder,
                            const std::vector<std::string>& include,
                            const std::vector<std::string>& exclude);

}  // namespace weightcast
