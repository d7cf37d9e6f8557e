#pragma once

// The measure of error that casts, quantizers and `diff` report.

#include <cstdint>

namespace weightcast {

/// How far values lie from their originals. The sums cover the pairs in which both are finite.
struct Loss {
  double squared_signal = 0;
  double squared_error = 0;
  double max_error = 0;
  /// Pairs in which a NaN or an infinity is compared with a different value.
  std::uint64_t non_finite_mismatches = 0;
  /// Values that were saturated on request.
  std::uint64_t clamped = 0;

  /// RMS of the error over RMS of the originals; infinite if those are all zero and the error not.
  double relative_error() const;

  Loss& operator+=(const Loss& other);
};

}  // namespace weightcast
