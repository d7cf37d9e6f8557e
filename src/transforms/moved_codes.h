#pragma once

// Merges a small change into quantized blocks without choosing new scales.

#include "transforms/keep_change.h"

namespace weightcast {

/// `blocks`, which hold the weights before a change, with that change added to their codes by
/// unbiased rounding. New scales would round every weight again; this moves only a few.
Tensor with_moved_codes(const Tensor& blocks, Difference change);

}  // namespace weightcast
