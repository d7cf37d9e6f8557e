#pragma once

// Brings two models into one naming, so that their tensors can be compared by name.

#include <utility>

#include "weightcast/context.h"
#include "weightcast/model.h"

namespace weightcast {

/// The two models with `b`'s tensors under `a`'s names, wherever both hold a model of one family.
/// What only one of the two namings has a use for is left out of both, with a note.
std::pair<Model, Model> line_up(const Model& a, const Model& b, Notes& notes,
                                const Context& context);

}  // namespace weightcast
