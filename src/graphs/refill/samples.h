#pragma once

// Comparing tensors by their values, mostly a few, where names do not tell whether they are the
// same.

#include <optional>
#include <vector>

#include "weightcast/tensor.h"

namespace weightcast::graphs {

/// The shape without its extents of 1.
Shape squeezed(Shape shape);

/// Decodes a block-quantized tensor to F32, so that it can take any shape. Others stay as they are.
Tensor in_single_elements(const Tensor& tensor);

/// The two far corners of a matrix, or the two ends of any other tensor.
std::vector<float> sample_of(const Tensor& tensor);

bool varies(const std::vector<float>& sample);

bool is_filled_with(const Tensor& tensor, float value);

/// Whether they agree in shape, apart from extents of 1, and in their samples.
bool look_equal(const Tensor& a, const Tensor& b);

/// Whether they agree in shape, apart from extents of 1, and in every value.
bool are_equal(const Tensor& a, const Tensor& b);

/// The size of the difference, relative to that of `b`. Both have as many values.
double distance(const std::vector<float>& a, const std::vector<float>& b);
double distance(const Tensor& a, const Tensor& b);

/// How a graph's constant is related to a tensor that is to take its place.
struct Kinship {
  /// The tensor is the constant plus noise, as a fine-tune of the exported weights is.
  bool is_tuned = false;
  /// Otherwise the constant may be this multiple of such a tensor.
  std::optional<double> factor{};
};

Kinship kinship(const Tensor& constant, bool is_quantized, const Tensor& fresh);

/// The distance of `fresh` from `old`, relative to the size of `old`. Infinite unless `fresh` could
/// be a fine-tune of it: near, and neither scaled nor offset by 1 as folding would leave it.
double drift(const std::vector<float>& old, const std::vector<float>& fresh);

}  // namespace weightcast::graphs
