#pragma once

// A language model whose head is its embedding stores that table once, but an adapter changes the
// two layers apart.

#include <optional>

#include "weightcast/context.h"
#include "weightcast/model.h"

namespace weightcast::adapters {

/// With the head as a tensor of its own name, where the config implies one; else nothing.
std::optional<Model> with_its_head(const Model& model);

/// Undoes that if the two are still one, and otherwise unties them in the config too.
Model settle_head(const Model& merged, const Context& context);

}  // namespace weightcast::adapters
