#pragma once

// The vector kernels, which Highway compiles once for each instruction set.

#include <vector>

#include "kernels/kernels.h"

namespace weightcast::kernels {

/// One set for each vector instruction set that this processor has, fastest first.
std::vector<KernelSet> vector_kernels();

}  // namespace weightcast::kernels
