#pragma once

// The steps of a plan that read values, to give a wider type to tensors that do not fit theirs.

#include <map>
#include <utility>
#include <vector>

#include "quantize/type_choice.h"
#include "weightcast/notes.h"

namespace weightcast {

/// Which tensors were read to see whether they fit F16, so that other plans need not read them.
struct F16Checks {
  struct Overflow {
    bool found = false;
    bool has_nan = false;
    void operator+=(Overflow other) { *this = {found || other.found, has_nan || other.has_nan}; }
  };
  /// The tensor keeps its source's address from being used again.
  std::map<const TensorSource*, std::pair<Tensor, Overflow>> by_source;
};

/// Where weightcast chose F16, and the tensor overflows it or holds NaN, the choice becomes F32.
void widen_what_does_not_fit(const Model& model, std::vector<TypeChoice>& choices,
                             F16Checks& checks, const Context& context);

/// Plain FP8 has no scale, so a tensor of small values would turn to zeros. Tensors whose sample
/// shows that get BF16, unless a rule names their type.
void widen_what_underflows(const Model& model, std::vector<TypeChoice>& choices, Notes& notes,
                           const Context& context);

}  // namespace weightcast
