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

/// A few small factors can describe a huge tensor. Throws `FormatError` for one that would have to
/// be made, and is larger than any real adapter needs.
void check_is_small(const Shape& shape);

/// The same values, not tied to any other tensor.
Tensor own(const Tensor& tensor);

/// With all axes but the first as one.
Tensor as_matrix(const Tensor& tensor);

/// With as many trailing 1s as give it that many axes.
Tensor with_axes(const Tensor& tensor, std::size_t axes);

/// With that many axes, of which all but one are of length 1.
Tensor along_axis(const Tensor& vector, std::size_t axis, std::size_t axes);

/// In F32, unless the tensor's own type holds the result exactly.
Tensor times(const Tensor& tensor, double factor);

/// Matrices of equal height, side by side.
Tensor join_columns(const std::vector<Tensor>& matrices);

bool have_same_values(const Tensor& a, const Tensor& b);

/// The same for tensors of any size, judged by a stretch from their middle.
bool look_alike(const Tensor& a, const Tensor& b);

/// Throws `ValueError` for NaN or infinity.
void require_finite(const Tensor& tensor, Workspace& workspace);

/// The same for values that were just computed.
void require_finite_result(std::span<const float> values);

/// The values of the factors that were last used. Weights are read in order, so a few are enough to
/// decode each once, and memory does not grow with the adapter.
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
