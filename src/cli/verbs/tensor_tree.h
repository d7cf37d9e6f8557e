#pragma once

// The tree of tensor names that `inspect` prints.

#include <span>
#include <string>

#include "weightcast/inspect.h"

namespace weightcast::cli {

/// The tensors as a tree of their dotted names, in which numbered blocks of the same shapes are
/// shown once.
std::string tensor_tree(std::span<const InspectedTensor> tensors);

}  // namespace weightcast::cli
