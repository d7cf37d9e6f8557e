#pragma once

// How encoders read their inputs.

#include <cstdint>
#include <span>
#include <utility>

#include "kernels/numbers.h"

namespace weightcast::encodings {

inline float scalar_in(const Tensor& tensor, Workspace& workspace) {
  float value = 0;
  kernels::read_floats(tensor, 0, {&value, 1}, workspace);
  return value;
}

/// Reads the values that an encoder's error is measured from, so their cast to F32 adds nothing to
/// the loss. Returns how many of them were clamped.
inline std::uint64_t read_exact(const Tensor& values, std::uint64_t first, std::span<float> out,
                                Workspace& workspace) {
  const Loss before = std::exchange(workspace.loss, {});
  kernels::read_floats(values, first, out, workspace);
  return std::exchange(workspace.loss, before).clamped;
}

}  // namespace weightcast::encodings
