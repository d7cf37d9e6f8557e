#pragma once

// The plain kernels, which use no vector instructions of their own.

#include "kernels/kernels.h"

namespace weightcast::kernels {

/// One value at a time: the readable statement of what the vector kernels compute, the standard
/// they are tested against, and the fallback where there is no vector unit.
KernelSet plain_kernels();

}  // namespace weightcast::kernels
