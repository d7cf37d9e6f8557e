#pragma once

// Estimates from a sample how much error each type would give a matrix.

#include <span>
#include <vector>

#include "encodings/scheme.h"
#include "weightcast/values.h"

namespace weightcast {

/// Rounding to a floating type costs at most an eighth, in the coarsest. More means underflow.
inline constexpr double most_rounding_error = 0.125;

/// For each type, the squared error that it would give a matrix, over the matrix's own squares.
/// Both are partly weighted by the importance of each column (in `search`) or of each row, if there
/// is any. Measured by quantizing runs that are spread over the matrix.
std::vector<double> sampled_errors(const Tensor& matrix, std::span<const DType> types,
                                   const Search& search, std::span<const float> row_importance,
                                   Workspace& workspace);

/// The most weights that `sampled_errors` reads from one matrix.
inline constexpr std::uint64_t sampled_elements = std::uint64_t{1} << 16;

/// The relative squared error in each scheme, from a few whole rows.
std::vector<double> sampled_errors(const Tensor& matrix,
                                   std::span<const encodings::Scheme* const> schemes,
                                   Workspace& workspace);

}  // namespace weightcast
