#pragma once

// Low-rank approximation by singular values, for `lora resize` and `lora extract`.

#include "adapters/change.h"
#include "core/job/parallel.h"
#include "weightcast/lora.h"

namespace weightcast::adapters {

struct Approximation {
  /// In memory, in F32, with the square root of each singular value in either factor.
  Product product;
  /// The squared norms of the matrix, and of what the product misses of it.
  double squared_signal = 0;
  double squared_error = 0;
};

/// Lowers the rank of a product without forming the full matrix.
Approximation truncated(const Product& product, const RankLimit& limit);

/// Reads the matrix several times, a few rows at once. The limit must have a rank.
Approximation approximated(const Tensor& matrix, const RankLimit& limit, Worker& worker);

/// How many times `approximated` reports the bytes of a matrix as done, at most.
inline constexpr std::uint64_t passes_to_approximate = 6;

}  // namespace weightcast::adapters
