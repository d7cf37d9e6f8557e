#pragma once

// Says what a model is. The same file implements the public functions of weightcast/family.h.

#include "weightcast/inspect.h"

namespace weightcast {

/// Sets `recognised`, `main` and `comfyui_folder`. The inspection's `lora` must be set already.
void add_identity(const Model& model, Inspection& inspection, const Context& context);

}  // namespace weightcast
