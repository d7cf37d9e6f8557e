#pragma once

// The scale of a whole tensor of small floats, once a LoRA has changed its values.

#include <cmath>

#include "core/job/first_pass.h"
#include "encodings/reading.h"

namespace weightcast::encodings {

/// The `old` scale, unless the one that is `needed` is over `slack` times as large, or far smaller.
/// It then changes by a power of two, under which a float holds the old values exactly. Any other
/// factor would round every weight again, also those that the change does not touch.
inline Tensor kept_scale(const Tensor& old, const Tensor& needed, float slack) {
  const auto choose = [=](std::size_t /*step*/, std::span<double> scale, Workspace& workspace) {
    const double before = scalar_in(old, workspace);
    const double after = scalar_in(needed, workspace);
    if (!(before > 0) || std::isinf(before)) {
      scale[0] = after;
    } else if (after <= slack * before && after >= before / 64) {
      scale[0] = before;
    } else {
      scale[0] = before * std::exp2(std::ceil(std::log2(after / before)));
    }
  };
  return measured({}, {{old, needed}, choose});
}

}  // namespace weightcast::encodings
