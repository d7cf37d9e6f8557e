#pragma once

// Chooses the general.architecture of a denoiser's GGUF.

#include "families/targets/target.h"
#include "weightcast/notes.h"

namespace weightcast {

/// Gives the model its family's architecture, or else one that passes the loader's gate. `loader`
/// is null if no program was named; an architecture that the model already has then stays.
void name_architecture(Model& model, const std::vector<Part>& parts, const Loader* loader,
                       Notes& notes);

}  // namespace weightcast
