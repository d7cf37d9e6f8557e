#pragma once

// Swaps a checkpoint's weights for their moving averages, for `--ema`.

#include "weightcast/model.h"

namespace weightcast {

/// Stable Diffusion's trainer keeps a moving average of each weight beside it, under "model_ema."
/// and a name without dots. This puts those in the weights' place; it throws `UsageError` if there
/// are none.
Model with_ema_weights(const Model& model);

}  // namespace weightcast
