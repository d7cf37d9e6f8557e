#include "adapters/algebra/decompose.h"

// Eigen would size its blocks by the processor's caches, and with them the order of its sums.
#define EIGEN_NO_CPUID
#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <algorithm>
#include <cmath>
#include <random>

#include "adapters/factors.h"
#include "core/chunks.h"
#include "core/fail.h"
#include "kernels/kernels.h"
#include "kernels/numbers.h"
#include "weightcast/values.h"

namespace weightcast::adapters {
namespace {

using Eigen::Index;
using Matrix = Eigen::MatrixXd;
using Floats = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Matrix matrix_of(const Tensor& tensor) {
  const std::vector<float> values = to_floats(tensor);
  const auto rows = static_cast<Index>(tensor.shape().front());
  return Eigen::Map<const Floats>(values.data(), rows, std::ssize(values) / rows).cast<double>();
}

Tensor tensor_of(const Matrix& matrix, Shape shape) {
  const Floats values = matrix.cast<float>();
  return from_floats(std::move(shape), {values.data(), static_cast<std::size_t>(values.size())});
}

Matrix orthonormal(const Matrix& columns) {
  const Index count = std::min(columns.rows(), columns.cols());
  Matrix basis = Matrix::Identity(columns.rows(), count);
  Eigen::HouseholderQR<Matrix>(columns).householderQ().applyThisOnTheLeft(basis);
  return basis;
}

/// How many singular values to keep. `squares` are their squares in descending order, and `total`
/// is the matrix's squared norm, which may exceed their sum.
Index rank_for(const Eigen::VectorXd& squares, double total, const RankLimit& limit) {
  // Squares below this share of the largest are only the rounding noise of F32 factors.
  constexpr double noise = 1e-13;
  const auto most = static_cast<Index>(std::min<std::uint64_t>(
      limit.rank.value_or(UINT32_MAX), static_cast<std::uint64_t>(squares.size())));
  Index rank = 1;
  for (double kept = squares[0];
       rank < most && squares[rank] > noise * squares[0] && kept < limit.energy.value_or(2) * total;
       ++rank) {
    kept += squares[rank];
  }
  return rank;
}

/// With an orthonormal basis Q for the columns of `up`, the product is Q·C for a C of few rows. C's
/// singular vectors are the eigenvectors of C·Cᵀ, which is only rank by rank.
Approximation truncated(const Matrix& up, const Matrix& down, Shape down_shape,
                        std::optional<double> total, const RankLimit& limit) {
  if (!up.allFinite() || !down.allFinite()) fail<ValueError>("it holds NaN or infinity");
  const Matrix basis = orthonormal(up);
  const Matrix core = Matrix(basis.transpose() * up) * down;
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(Matrix(core * core.transpose()));
  const Eigen::VectorXd squares = solver.eigenvalues().reverse().cwiseMax(0);
  const Index rank = rank_for(squares, total.value_or(squares.sum()), limit);
  const Matrix vectors = solver.eigenvectors().rowwise().reverse().leftCols(rank);
  Matrix left = basis * vectors;
  Matrix right = vectors.transpose() * core;
  for (Index k = 0; k < rank; ++k) {
    // A singular vector's sign is free, so its largest element is made positive.
    const double sign = left.col(k).maxCoeff() < -left.col(k).minCoeff() ? -1 : 1;
    const double root = std::sqrt(std::sqrt(squares[k]));
    left.col(k) *= sign * root;
    right.row(k) *= root == 0 ? 0 : sign / root;
  }
  down_shape.front() = static_cast<std::uint64_t>(rank);
  return {{tensor_of(left, {static_cast<std::uint64_t>(up.rows()), down_shape.front()}),
           tensor_of(right, down_shape)},
          squares.sum(),
          squares.tail(squares.size() - rank).sum()};
}

/// A matrix that is too large to hold, and the products that can be had from its rows.
class Rows {
 public:
  Rows(const Tensor& matrix, Worker& worker)
      : matrix_(matrix),
        worker_(worker),
        rows_(matrix.shape().front()),
        columns_(columns_of(matrix.shape())) {}

  /// Returns M·right. If `back` is not null, also adds (M·right)ᵀ·M to it in the same pass.
  Floats times(const Floats& right, Floats* back) const {
    const auto width = static_cast<std::size_t>(right.cols());
    Floats result = Floats::Zero(static_cast<Index>(rows_), right.cols());
    for_each_block([&](Range rows, float* values) {
      float* block = result.data() + rows.first * width;
      // In pieces whose part of `right` stays in the cache.
      for (const Range inner : cut(columns_, 256)) {
        multiply({values + inner.first, columns_, right.data() + inner.first * width, width, block,
                  width, rows.count, inner.count, width});
      }
      if (back == nullptr) return;
      const Floats turned =
          Eigen::Map<const Floats>(block, static_cast<Index>(rows.count), right.cols()).transpose();
      multiply({turned.data(), rows.count, values, columns_, back->data(), columns_, width,
                rows.count, columns_});
    });
    return result;
  }

  /// The squared norm of M − product, or of M alone.
  double squared_norm(const Product* product) const {
    const std::vector<float> up =
        product != nullptr ? to_floats(product->up) : std::vector<float>();
    const std::vector<float> down =
        product != nullptr ? to_floats(product->down) : std::vector<float>();
    const std::size_t rank = up.size() / rows_;
    double sum = 0;
    for_each_block([&](Range rows, float* values) {
      if (rank > 0) {
        multiply({up.data() + rows.first * rank, rank, down.data(), columns_, values, columns_,
                  rows.count, rank, columns_, -1});
      }
      sum +=
          kernels::active_kernels().compare(values, values, rows.count * columns_).squared_signal;
    });
    return sum;
  }

 private:
  static void multiply(const kernels::LowRankUpdate& update) {
    kernels::active_kernels().add_product(update);
  }

  template <typename Work>
  void for_each_block(const Work& work) const {
    constexpr std::uint64_t fewest_rows = 64;
    for (const Range rows : cut(rows_, std::max(fewest_rows, chunk_length(matrix_) / columns_))) {
      const Scratch<float> values(worker_.workspace, rows.count * columns_);
      kernels::read_floats(matrix_, rows.first * columns_, values.span(), worker_.workspace);
      work(rows, values.data());
      worker_.advance(values.span().size_bytes());
    }
  }

  const Tensor& matrix_;
  Worker& worker_;
  std::uint64_t rows_;
  std::uint64_t columns_;
};

/// Uses the engine's raw bits, since distributions differ between standard libraries.
Floats random_signs(Index rows, Index columns) {
  std::mt19937 bits(0);  // NOLINT(*-msc32-c, *-msc51-cpp, bugprone-random-generator-seed)
  Floats signs(rows, columns);
  for (float& sign : std::span(signs.data(), static_cast<std::size_t>(signs.size()))) {
    sign = (bits() & 1U) != 0 ? 1 : -1;
  }
  return signs;
}

}  // namespace

Approximation truncated(const Product& product, const RankLimit& limit) {
  return truncated(matrix_of(product.up), matrix_of(product.down), product.down.shape(),
                   std::nullopt, limit);
}

/// Subspace iteration: multiplying by MᵀM turns any basis towards M's first singular vectors. A
/// wider basis than the rank turns faster.
Approximation approximated(const Tensor& matrix, const RankLimit& limit, Worker& worker) {
  constexpr std::uint64_t iterations = passes_to_approximate - 3;
  const Rows rows(matrix, worker);
  const double total = rows.squared_norm(nullptr);
  const auto columns = static_cast<Index>(columns_of(matrix.shape()));
  const std::uint64_t rank = std::min(limit.rank.value_or(0), matrix.shape().front());
  const Index width = std::min(
      columns, static_cast<Index>(round_up(rank + std::max<std::uint64_t>(rank / 2, 16), 16)));
  Floats basis = Floats::Identity(columns, width);
  if (width < columns && total > 0) {
    basis = random_signs(columns, width);
    for (std::uint64_t i = 0; i < iterations; ++i) {
      Floats back = Floats::Zero(width, columns);
      rows.times(basis, &back);
      basis = orthonormal(back.transpose().cast<double>()).cast<float>();
    }
  }
  Approximation result = truncated(rows.times(basis, nullptr).cast<double>(),
                                   basis.transpose().cast<double>(), matrix.shape(), total, limit);
  result.squared_signal = total;
  result.squared_error = rows.squared_norm(&result.product);
  return result;
}

}  // namespace weightcast::adapters
