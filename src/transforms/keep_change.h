#pragma once

// Rounding to nearest erases a change that is small beside the steps of a weight's type, since each
// value falls back to where it was. Such a change is rounded without bias instead.

#include <cstdint>
#include <functional>

#include "weightcast/tensor.h"

namespace weightcast {

enum class Rounding : std::uint8_t { nearest, unbiased };

/// `encode(tensor, nearest)`, unless `tensor` is amended and a sample shows that this would lose
/// over a tenth of its change. The sample is taken on the first read. `values_of` turns what
/// `encode` gives back into weights, where those are codes that need a scale.
Tensor keeping_change(
    const Tensor& tensor, const std::function<Tensor(const Tensor& values, Rounding)>& encode,
    const std::function<Tensor(const Tensor& codes)>& values_of = std::identity());

struct Difference {
  Tensor before;
  Tensor after;
};

/// How much of a change that was meant is in the one that was made.
struct Overlap {
  double kept = 0;      ///< The inner product of the two.
  double meant = 0;     ///< The square of the change that was meant.
  double variance = 0;  ///< Of `kept`, if the errors of rounding were independent.

  void operator+=(const Overlap& other);

  /// Whether over `share` of the change is gone, and more than chance explains.
  bool loses(double share) const;
};

inline constexpr std::uint64_t usual_runs = 12;
inline constexpr std::uint64_t run_length = 2048;

/// From runs spread evenly over the tensors, weighted to stand for all their elements.
Overlap sample_overlap(const Difference& meant, const Difference& made, std::uint64_t runs,
                       Workspace& workspace);

}  // namespace weightcast
