#pragma once

// The base of tensor sources that compute F32 values.

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>

#include "weightcast/tensor.h"

namespace weightcast {

/// Gives `fill` an aligned buffer to compute in, whatever the alignment of the caller's.
class FloatSource : public TensorSource {
 public:
  virtual void fill(std::uint64_t first, std::span<float> out, Workspace& workspace) const = 0;

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const final {
    if (std::bit_cast<std::uintptr_t>(out.data()) % alignof(float) == 0) {
      return fill(range.first, {reinterpret_cast<float*>(out.data()), range.count}, workspace);
    }
    const Scratch<float> aligned(workspace, range.count);
    fill(range.first, aligned.span(), workspace);
    std::memcpy(out.data(), aligned.data(), out.size());
  }
};

}  // namespace weightcast
