#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "diffusion/noise.h"
#include "weightcast/tensor.h"

namespace weightcast::diffusion {

/// Floats in memory, with one row for each prompt or picture.
struct Batch {
  Shape shape;
  Floats values;

  /// Of any real type.
  static Batch of(const Tensor& tensor);

  /// The rows of each, in turn.
  static Batch joined(const std::vector<Batch>& batches);

  std::size_t rows() const { return shape.front(); }
  std::size_t row_size() const { return values.size() / rows(); }

  /// These rows, in this order.
  Batch picked(const std::vector<std::size_t>& indices) const;

  /// The two along their last axis.
  Batch beside(const Batch& other) const;

  /// Whole numbers are rounded. Throws `UnsupportedError` for a type that no export has.
  Tensor as(std::string_view type) const;
};

}  // namespace weightcast::diffusion
