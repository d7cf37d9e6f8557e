#pragma once

// Takes one component out of a pipeline or a checkpoint that is already open.

#include <string>

#include "weightcast/context.h"
#include "weightcast/model.h"

namespace weightcast {

/// Gives the same model as opening with `OpenOptions::component` would have.
Model pick_component(const Model& model, const std::string& name, const Context& context);

}  // namespace weightcast
