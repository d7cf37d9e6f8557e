#pragma once

// A weight's values as its stored parts give them, and the way back from new values to such parts.

#include <functional>
#include <optional>
#include <vector>

#include "weightcast/tensor.h"

namespace weightcast::encodings {

using TensorMap = std::function<Tensor(const Tensor&)>;

/// What an encoder may know besides the values.
struct Guide {
  /// Given how values come back from rounding to nearest, makes the scalar for `rounding_in`.
  std::function<Tensor(const TensorMap& round_trip)> choose_rounding;
  /// The values before a LoRA changed them, if they were quantized then. Rounding to nearest could
  /// take them back there.
  std::optional<Tensor> before{};
  /// What an error costs in each column, as the kernels take it; empty if all are alike.
  std::vector<float> importance{};
};

struct Rewritten {
  Tensor values;
  /// Only the parts that have changed.
  std::vector<Encoding::Part> parts;
};

/// Stores other F32 values of the same shape in the same form, such that a small change survives.
using Rewrite = std::function<Rewritten(const Tensor& values, const Guide& guide)>;

struct Decoding {
  Tensor values;
  /// Null if weightcast cannot write the form.
  Rewrite rewrite{};
};

/// `inner` with one more step of decoding, which `undo` reverses.
Decoding followed_by(const Decoding& inner, const TensorMap& step, const TensorMap& undo);

/// A tensor that reads as `values`, and reports `encoding` as its stored form.
Tensor encoded(const Tensor& values, Encoding encoding, Rewrite rewrite = {});

/// The encoded tensor `original` with other values; nothing if its form cannot be written.
std::optional<Tensor> rewritten(const Tensor& original, const Tensor& values, const Guide& guide);

}  // namespace weightcast::encodings
