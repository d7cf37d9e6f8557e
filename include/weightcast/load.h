#pragma once

// Reading transformed weights into memory, as `convert` writes them to a file.

#include <cstddef>
#include <span>

#include "weightcast/convert.h"

namespace weightcast {

/// The model as `convert` would write it to a format that holds every type: lazily merged,
/// selected, laid out, renamed and retyped. With a `layout`, it also has the config that a folder
/// would get, if the weights show enough for one. The notes of its origin tell what was done.
/// Throws `UsageError` for `size` and `target`, which describe a file.
Model transform(const Model& model, const ConvertOptions& options, const Context& context = {});

struct Delivery {
  /// The name that errors give the tensor.
  std::string name;
  Tensor tensor;
  /// Must have exactly the tensor's size.
  std::span<std::byte> destination;
};

/// Reads whole tensors on all threads.
void read_into(std::span<const Delivery> deliveries, const Context& context = {});

}  // namespace weightcast
