#pragma once

// Brings importances into the range that the kernels take.

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "core/chunks.h"
#include "kernels/kernels.h"

namespace weightcast {

/// Scales each matrix's row of importances to the range that the kernels take. Only proportions
/// within a row count. A row of zeros, as for an expert that never ran, weighs all columns alike.
inline std::vector<float> normalised_importance(std::vector<float> importance,
                                                std::uint64_t columns) {
  for (const Range range : cut(importance.size(), columns)) {
    const std::span<float> row = std::span(importance).subspan(range.first, range.count);
    const float most = std::ranges::max(row);
    for (float& each : row) each = most > 0 ? std::max(each / most, kernels::least_importance) : 1;
  }
  return importance;
}

}  // namespace weightcast
