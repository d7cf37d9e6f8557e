#include "adapters/change.h"

#include <algorithm>
#include <numeric>

#include "adapters/factors.h"
#include "adapters/merge/patched.h"
#include "core/fail.h"
#include "transforms/constant.h"
#include "transforms/transpose.h"

namespace weightcast::adapters {
namespace {

Shape with_first(Shape shape, std::uint64_t extent) {
  shape.front() = extent;
  return shape;
}

Product turned(const Product& product) {
  return {transposed(as_matrix(product.down)), transposed(product.up)};
}

Dense turned(const Dense& dense) { return {transposed(as_matrix(dense.values))}; }

Kronecker::Factor turned(const Kronecker::Factor& factor) {
  return std::visit([](const auto& held) { return Kronecker::Factor(turned(held)); }, factor);
}

/// One factor is the matrix, and the other an identity on its shorter side.
Product at_full_rank(const Tensor& values) {
  const Shape& shape = values.shape();
  const std::uint64_t columns = columns_of(shape);
  if (shape.front() <= columns) return {identity_matrix(shape.front()), values};
  return {as_matrix(values), identity_matrix(columns).reshaped(with_first(shape, columns))};
}

/// Every pair of a term of one product and a term of the other is a term of the result.
Product multiplied_out(const Hadamard& change) {
  const auto& [first, second] = change;
  const std::uint64_t rank = first.rank() * second.rank();
  const std::uint64_t inner = second.rank();
  const std::uint64_t outer = first.rank();
  const std::uint64_t columns = columns_of(first.down.shape());
  return {computed({first.up.shape().front(), rank}, {first.up, second.up},
                   [=](const Inputs& in, std::uint64_t row, std::uint64_t k) {
                     return in[0][row * outer + k / inner] * in[1][row * inner + k % inner];
                   }),
          computed(with_first(first.down.shape(), rank), {first.down, second.down},
                   [=](const Inputs& in, std::uint64_t k, std::uint64_t column) {
                     return in[0][k / inner * columns + column] *
                            in[1][k % inner * columns + column];
                   })};
}

/// (a·b) ⊗ (c·d) = (a ⊗ c)·(b ⊗ d).
Product multiplied_out(const Kronecker& change) {
  const Product left = as_product(as_change(change.left));
  const Product right = as_product(as_change(change.right));
  return {values_of(Kronecker{Dense{left.up}, Dense{right.up}}),
          values_of(Kronecker{Dense{left.down}, Dense{right.down}})};
}

}  // namespace

Change as_change(const Kronecker::Factor& factor) {
  return std::visit([](const auto& held) { return Change(held); }, factor);
}

Shape shape_of(const Change& change) {
  const auto of_product = [](const Product& product) {
    return with_first(product.down.shape(), product.up.shape().front());
  };
  return std::visit(
      Overloaded{of_product, [&](const Hadamard& each) { return of_product(each.first); },
                 [](const Kronecker& each) {
                   const Shape left = shape_of(as_change(each.left));
                   Shape shape = shape_of(as_change(each.right));
                   shape[0] *= left[0];
                   shape[1] *= left[1];
                   return shape;
                 },
                 [](const auto& whole) { return whole.values.shape(); }},
      change);
}

std::uint64_t rows_changed_by(const Change& change) {
  const Shape shape = shape_of(change);
  if (shape.empty()) fail<FormatError>("it is a scalar, where rows are expected");
  return shape.front();
}

std::uint64_t columns_of(const Shape& shape) {
  return std::accumulate(shape.begin() + (shape.empty() ? 0 : 1), shape.end(), std::uint64_t{1},
                         std::multiplies{});
}

std::uint64_t rank_of(const Change& change) {
  return std::visit(Overloaded{[](const Product& each) { return each.rank(); },
                               [](const Hadamard& each) { return each.first.rank(); },
                               [](const Kronecker& each) {
                                 const std::uint64_t right = rank_of(as_change(each.right));
                                 return right > 0 ? right : rank_of(as_change(each.left));
                               },
                               [](const auto& /*whole*/) { return std::uint64_t{0}; }},
                    change);
}

bool is_factored(const Change& change) {
  return !std::holds_alternative<Dense>(change) && !std::holds_alternative<Replacement>(change);
}

Change turned(const Change& change) {
  return std::visit(Overloaded{[](const Hadamard& each) -> Change {
                                 return Hadamard{turned(each.first), turned(each.second)};
                               },
                               [](const Kronecker& each) -> Change {
                                 return Kronecker{turned(each.left), turned(each.right)};
                               },
                               [](const Replacement& each) -> Change {
                                 return Replacement{transposed(as_matrix(each.values))};
                               },
                               [](const auto& each) -> Change { return turned(each); }},
                    change);
}

Change with_rows(const Change& change, const std::function<Tensor(const Tensor&)>& rearrange) {
  const auto of_product = [&](const Product& each) {
    return Product{rearrange(each.up), each.down};
  };
  return std::visit(
      Overloaded{[&](const Product& each) -> Change { return of_product(each); },
                 [&](const Hadamard& each) -> Change {
                   return Hadamard{of_product(each.first), of_product(each.second)};
                 },
                 [&](const Kronecker& each) -> Change { return of_product(as_product(each)); },
                 [&]<typename Whole>(const Whole& each) -> Change {
                   return Whole{rearrange(each.values)};
                 }},
      change);
}

Product as_product(const Change& change) {
  if (const auto* product = std::get_if<Product>(&change)) return *product;
  if (const auto* dense = std::get_if<Dense>(&change)) return at_full_rank(dense->values);
  const auto* hadamard = std::get_if<Hadamard>(&change);
  Product product =
      hadamard != nullptr ? multiplied_out(*hadamard) : multiplied_out(std::get<Kronecker>(change));
  const Shape shape = shape_of(change);
  const bool is_smaller = product.rank() < std::min(shape.front(), columns_of(shape));
  if (!is_smaller) product = at_full_rank(values_of(change));
  check_is_small(product.up.shape());
  check_is_small(product.down.shape());
  return product;
}

}  // namespace weightcast::adapters
