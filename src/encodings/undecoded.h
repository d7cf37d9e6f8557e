#pragma once

// The tensors of a scheme that weightcast does not know have no values, but can be copied.

#include <optional>
#include <string>

#include "weightcast/model.h"

namespace weightcast::encodings {

/// A tensor like `stored` whose reading throws `UnsupportedError` with this reason.
Tensor undecoded(NamedTensor stored, std::string reason);

/// The model with each undecoded tensor replaced by its stored bytes, for a job that copies all
/// tensors. A renamed tensor stays unreadable, since its companions may have kept their names.
/// Gives nothing if no tensor is replaced.
std::optional<Model> with_stored_codes(const Model& model);

}  // namespace weightcast::encodings
