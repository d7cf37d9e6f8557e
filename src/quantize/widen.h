#pragma once

// The steps of a plan that read values, to give a wider type to tensors that do not fit theirs.

#include <vector>

#include "quantize/type_choice.h"
#include "weightcast/notes.h"

namespace weightcast {

/// Where weightcast chose F16, and the tensor overflows it or holds NaN, the choice becomes F32.
void widen_what_does_not_fit(const Model& model, std::vector<TypeChoice>& choices,
                             const Context& context);

/// Plain FP8 has no scale, so a tensor of small values would turn to zeros. Tensors whose sample
/// shows that get BF16, unless a rule names their type.
void widen_what_underflows(const Model& model, std::vector<TypeChoice>& choices, Notes& notes,
                           const Context& context);

}  // namespace weightcast
