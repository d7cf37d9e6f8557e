#pragma once

// Finds, beside a denoiser's folder, the component that its single file has to hold as well.

#include <optional>

#include "weightcast/context.h"
#include "weightcast/model.h"

namespace weightcast {

/// A pipeline of the denoiser and its inner model, if the denoiser was read from a folder and that
/// model's folder lies beside it.
std::optional<Model> with_inner_model_beside(const Model& denoiser, const Context& context);

}  // namespace weightcast
