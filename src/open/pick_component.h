#pragma once

#include <string>

#include "weightcast/context.h"
#include "weightcast/model.h"

namespace weightcast {

/// What `OpenOptions::component` would have given, of a model that is already open.
Model pick_component(const Model& model, const std::string& name, const Context& context);

}  // namespace weightcast
