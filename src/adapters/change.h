#pragma once

// The ways in which an adapter describes what to add to a weight. Each is seen as a matrix, with
// the weight's first axis for rows and all its others for columns.

#include <cstdint>
#include <functional>
#include <variant>

#include "weightcast/tensor.h"

namespace weightcast::adapters {

/// up · down: [out, rank] and [rank, in, kernel...].
struct Product {
  Tensor up;
  Tensor down;

  std::uint64_t rank() const { return down.shape().front(); }
};

/// LoHa: two products, multiplied element by element.
struct Hadamard {
  Product first;
  Product second;
};

struct Dense {
  Tensor values;
};

/// LoKr: a copy of `right` for each element of `left`, scaled by it.
struct Kronecker {
  using Factor = std::variant<Dense, Product>;
  Factor left;
  Factor right;
};

/// New values that take the weight's place instead of being added to it.
struct Replacement {
  Tensor values;
};

using Change = std::variant<Product, Hadamard, Kronecker, Dense, Replacement>;

template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

Change as_change(const Kronecker::Factor& factor);

/// The weight's shape. LoHa and LoKr may have a convolution's last axes as one.
Shape shape_of(const Change& change);
std::uint64_t columns_of(const Shape& shape);

/// Throws `FormatError` for a scalar.
std::uint64_t rows_changed_by(const Change& change);

/// The rank of the factors, or 0 if the change is not made of low-rank products.
std::uint64_t rank_of(const Change& change);
bool is_factored(const Change& change);

/// The equivalent change for the transposed weight.
Change turned(const Change& change);

/// Cuts or reorders the change's rows, by calling `rearrange` on each tensor that has those rows.
Change with_rows(const Change& change, const std::function<Tensor(const Tensor&)>& rearrange);

/// Rewrites the change exactly as a plain LoRA. The change must be a sum, with two axes or more.
Product as_product(const Change& change);

}  // namespace weightcast::adapters
