#pragma once

// Comparing tensors by their values, mostly a few, where names do not tell whether they are the
// same.

#include <optional>
#include <vector>

#include "weightcast/tensor.h"

namespace weightcast::graphs {

/// Without its extents of 1.
Shape squeezed(Shape shape);

/// The tensor itself or, if it is in blocks that do not take every shape, its values as F32.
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

/// How far a sample lies from an older one, relative to the size of that. Infinite unless it could
/// be a fine-tune of it: near, and neither scaled nor offset by 1 as folding would leave it.
double drift(const std::vector<float>& old, const std::vector<float>& fresh);

}  // namespace weightcast::graphs
