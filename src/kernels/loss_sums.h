#pragma once

// Sums the error between two runs of values, in an order that every instruction set shares.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>

#include "weightcast/loss.h"

namespace weightcast::kernels {

/// Element i is added to partial sum i % width on every instruction set, which fixes the order of
/// additions and with it the result.
struct LossSums {
  static constexpr std::size_t width = 16;
  std::array<double, width> signal{};
  std::array<double, width> error{};
  std::array<double, width> worst{};

  Loss total() const {
    Loss loss;
    for (std::size_t k = 0; k < width; ++k) loss += {signal[k], error[k], worst[k]};
    return loss;
  }
};

template <typename T>
Loss compare_one_by_one(const T* original, const T* other, std::size_t count) {
  LossSums sums;
  Loss unmeasured;
  for (std::size_t i = 0; i < count; ++i) {
    const T a = original[i];
    const T b = other[i];
    if (!std::isfinite(a) || !std::isfinite(b)) {
      if (a != b && !(std::isnan(a) && std::isnan(b))) ++unmeasured.non_finite_mismatches;
      continue;
    }
    const double signal = a;
    const double error = std::abs(signal - b);
    const std::size_t k = i % LossSums::width;
    sums.signal[k] += signal * signal;
    sums.error[k] += error * error;
    sums.worst[k] = std::max(sums.worst[k], error);
  }
  return sums.total() += unmeasured;
}

}  // namespace weightcast::kernels
