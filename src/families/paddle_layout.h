#pragma once

// Paddle keeps a Linear layer's weight as [in, out] and everyone else as [out, in]; it also has its
// own names for BatchNorm's statistics. A Model is always in PyTorch's convention. The conversions
// keep the tensors' order, and say in `notes` what they changed and what they had to guess.

#include "weightcast/context.h"
#include "weightcast/notes.h"
#include "weightcast/open.h"

namespace weightcast {

/// A square matrix whose orientation is unknown stays in the model, but throws when read.
Model from_paddle_layout(const Model& model, const LinearOverrides& overrides, Notes& notes,
                         const Context& context);

/// Throws `UnsupportedError` for a square matrix that may belong either way round.
Model to_paddle_layout(const Model& model, const LinearOverrides& overrides, Notes& notes,
                       const Context& context);

/// Makes the matrices that `from_paddle_layout` could not orient readable, as they are stored.
Model with_stored_orientation(const Model& model);

/// For a file that may or may not be Paddle's: its Linear weights are listed, but cannot be read.
Model in_unknown_layout(const Model& model, const LinearOverrides& overrides);

}  // namespace weightcast
