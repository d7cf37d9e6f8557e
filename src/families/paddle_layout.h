#pragma once

// Paddle keeps a Linear layer's weight as [in, out] and everyone else as [out, in]; it also has its
// own names for BatchNorm's statistics. A Model is always in PyTorch's convention. Both functions
// keep the tensors' order, and say in `notes` what they changed and what they had to guess.

#include <string>
#include <vector>

#include "weightcast/context.h"
#include "weightcast/open.h"

namespace weightcast {

Model from_paddle_layout(const Model& model, const LinearOverrides& overrides,
                         std::vector<std::string>& notes, const Context& context);

Model to_paddle_layout(const Model& model, const LinearOverrides& overrides,
                       std::vector<std::string>& notes, const Context& context);

}  // namespace weightcast
