#pragma once

// Rounding to nearest erases a change that is small beside the steps of a weight's type, since each
// value falls back to where it was. Such a change is rounded without bias instead.

#include <cstdint>
#include <functional>

#include "encodings/rounding.h"
#include "weightcast/tensor.h"

namespace weightcast {

/// A scalar for `rounding_in`. It says `unbiased` if `tensor` is amended and a first pass over a
/// sample shows that rounding to nearest would miss the strength of its change by over 5%.
/// `round_trip` encodes values to nearest and decodes them again.
Tensor choose_rounding(const Tensor& tensor,
                       const std::function<Tensor(const Tensor& values)>& round_trip);

/// Encodes `tensor` with the rounding that `choose_rounding` finds.
Tensor keeping_change(const Tensor& tensor,
                      const std::function<Tensor(const Tensor& values, Rounding)>& encode);

struct Difference {
  Tensor before;
  Tensor after;
};

/// How much of an intended change (`meant`) survives in the change that rounding made.
struct Overlap {
  double kept = 0;      ///< The inner product of the two changes.
  double meant = 0;     ///< The squared norm of the intended change.
  double variance = 0;  ///< The variance of `kept`, if rounding errors are independent.

  void operator+=(const Overlap& other);

  /// Whether over `share` of the change is gone, and more than chance explains.
  bool loses(double share) const;
  /// Like `loses`, but a change that comes out too strong counts as well.
  bool misses(double share) const;
};

inline constexpr std::uint64_t usual_runs = 12;
inline constexpr std::uint64_t run_length = 2048;

/// Estimates the overlap of whole tensors from about `runs` runs that are spread evenly over them.
Overlap sample_overlap(const Difference& meant, const Difference& made, std::uint64_t runs,
                       Workspace& workspace);

}  // namespace weightcast
