#pragma once

// The tensors of a scheme that weightcast does not know have no values, but can be copied.

#include <optional>
#include <string>

#include "weightcast/model.h"

namespace weightcast::encodings {

/// A tensor like `stored` whose reading throws `UnsupportedError` with this reason.
Tensor undecoded(NamedTensor stored, std::string reason);

/// The model with the stored bytes of such tensors, for a job that copies all its tensors. One that
/// was renamed may have left its companions behind, and stays unreadable. Nothing if none changes.
std::optional<Model> with_stored_codes(const Model& model);

}  // namespace weightcast::encodings
