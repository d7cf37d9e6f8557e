// Adding up `Loss` measurements, and turning them into a relative error.

#include "weightcast/loss.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace weightcast {

double Loss::relative_error() const {
  if (squared_error == 0) return 0;
  if (squared_signal == 0 || std::isinf(squared_error)) {
    return std::numeric_limits<double>::infinity();
  }
  return std::sqrt(squared_error / squared_signal);
}

Loss& Loss::operator+=(const Loss& other) {
  squared_signal += other.squared_signal;
  squared_error += other.squared_error;
  max_error = std::max(max_error, other.max_error);
  non_finite_mismatches += other.non_finite_mismatches;
  clamped += other.clamped;
  return *this;
}

}  // namespace weightcast
