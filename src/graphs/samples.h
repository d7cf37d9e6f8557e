#pragma once

// Comparing tensors by a few of their values, where names do not tell whether they are the same.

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

/// Whether a norm's weight was trained from 0, as one is that the norm adds 1 to. A plain gain
/// starts at 1, and stays positive nearly everywhere however far it is trained.
bool started_at_zero(const Tensor& gain);

/// Whether they agree in shape, apart from extents of 1, and in their samples.
bool look_equal(const Tensor& a, const Tensor& b);

/// How far a sample lies from an older one, relative to the size of that. Infinite unless it could
/// be a fine-tune of it: near, and neither scaled nor offset by 1 as folding would leave it.
double drift(const std::vector<float>& old, const std::vector<float>& fresh);

}  // namespace weightcast::graphs
