#pragma once

// Lazy arithmetic on an adapter's own tensors, each of which is small enough to hold in memory.

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "weightcast/tensor.h"

namespace weightcast::adapters {

using Inputs = std::vector<std::vector<float>>;

/// An F32 tensor whose every element is a function of the inputs' values, its row and its column.
Tensor computed(Shape shape, std::vector<Tensor> inputs,
                std::function<float(const Inputs&, std::uint64_t, std::uint64_t)> element);

Tensor from_floats(Shape shape, std::span<const float> values);

/// Throws `FormatError` if a tensor of this shape is larger than any real adapter needs. Call it
/// before computing one, since a few small factors can describe a huge tensor.
void check_is_small(const Shape& shape);

/// A view with a source of its own, so that writers do not take it for a tie to another tensor.
Tensor own(const Tensor& tensor);

/// Merges all axes but the first into one.
Tensor as_matrix(const Tensor& tensor);

/// Appends axes of length 1 until the tensor has `axes` of them.
Tensor with_axes(const Tensor& tensor, std::size_t axes);

/// Reshapes a vector to `axes` axes, all of length 1 except `axis`.
Tensor along_axis(const Tensor& vector, std::size_t axis, std::size_t axes);

/// The result is F32, except that BF16 times a power of two is exact and stays BF16.
Tensor times(const Tensor& tensor, double factor);

/// Matrices of equal height, side by side.
Tensor join_columns(const std::vector<Tensor>& matrices);

bool have_same_values(const Tensor& a, const Tensor& b);

/// A cheap `have_same_values` for large tensors, which compares only a stretch from the middle.
bool look_alike(const Tensor& a, const Tensor& b);

/// Throws `ValueError` for NaN or infinity.
void require_finite(const Tensor& tensor, Workspace& workspace);

/// Throws `ValueError` for NaN or infinity in values that were just computed.
void require_finite_result(std::span<const float> values);

/// Keeps the decoded values of the most recently used factors. Weights are read in order, so a few
/// entries suffice to decode each factor once, and memory does not grow with the adapter.
class FactorCache {
 public:
  using Values = std::shared_ptr<const std::vector<float>>;

  Values values_of(const Tensor& factor);

 private:
  struct Entry {
    Tensor factor;
    Values values;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;
  std::uint64_t elements_ = 0;
};

}  // namespace weightcast::adapters
