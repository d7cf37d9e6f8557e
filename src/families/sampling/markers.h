#pragma once

// Writes and reads marker tensors. A single file has no config, so programs learn some settings
// from the presence of tensors that are not weights.

#include "families/parts.h"
#include "weightcast/notes.h"

namespace weightcast {

/// Gives `result`, which holds the denoiser of `source` and is no pipeline, the settings of that
/// denoiser in the form that its loaders read: markers in a single file, or a folder's config.
void carry_settings(const Model& source, const Part& denoiser, bool to_folder, Model& result,
                    Notes& notes, const Context& context);

}  // namespace weightcast
