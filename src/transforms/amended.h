#pragma once

// A tensor with new values looks like its original to whatever picks names and types, and reads as
// those values rounded to its type. Cutting, joining, turning and recoding it work on the exact
// values instead, so that they are rounded once, at the very end.

#include <optional>

#include "weightcast/tensor.h"

namespace weightcast {

struct Amendment {
  Tensor original;
  Tensor values;  ///< In F32.
};

/// `original` with new F32 values. If weightcast cannot write the original's stored form, the
/// result must be given a type before it is saved.
Tensor amended(const Tensor& original, const Tensor& values);

std::optional<Amendment> amendment_of(const Tensor& tensor);

/// The values in F32, readable in any range. Unlike `recode`, it measures no loss.
Tensor decoded(const Tensor& tensor);

}  // namespace weightcast
