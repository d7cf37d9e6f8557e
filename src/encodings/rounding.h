#pragma once

// How an encoder picks between the two codes around a value.

#include <cstdint>

#include "kernels/numbers.h"

namespace weightcast {

enum class Rounding : std::uint8_t { nearest, unbiased };

/// Reads the scalar that `choose_rounding` gives.
inline Rounding rounding_in(const Tensor& choice, Workspace& workspace) {
  float is_unbiased = 0;
  kernels::read_floats(choice, 0, {&is_unbiased, 1}, workspace);
  return is_unbiased != 0 ? Rounding::unbiased : Rounding::nearest;
}

}  // namespace weightcast
