#pragma once

// The plain kernels of ComfyUI's formats. `KernelSet` says what each one does.

#include <cstddef>

#include "kernels/rows/grid.h"

namespace weightcast::kernels::plain {

void rotate(const float* in, float* out, std::size_t count, std::size_t size);

void look_up_nibbles(const std::byte* in, const float* table, bool high_first, float* out,
                     std::size_t count);

RowKernels row_kernels(const RowGrid& grid);

}  // namespace weightcast::kernels::plain
