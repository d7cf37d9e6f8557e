#pragma once

// The float arrays that pass between the stages of a pipeline.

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

  /// Reads a tensor of any real type as floats.
  static Batch of(const Tensor& tensor);

  /// Concatenates the batches along their first axis.
  static Batch joined(const std::vector<Batch>& batches);

  std::size_t rows() const { return shape.front(); }
  std::size_t row_size() const { return values.size() / rows(); }

  /// The rows at `indices`, in that order.
  Batch picked(const std::vector<std::size_t>& indices) const;

  /// Concatenates this batch and `other` along their last axis.
  Batch beside(const Batch& other) const;

  /// Converts to a tensor of that type, rounding for an integer type. Throws `UnsupportedError` for
  /// a type that no export has.
  Tensor as(std::string_view type) const;
};

}  // namespace weightcast::diffusion
