#pragma once

// Recognises NumPy's arrays and scalars among the objects of a pickle.

#include <optional>

#include "formats/pickle/node.h"
#include "weightcast/metadata.h"
#include "weightcast/tensor.h"

namespace weightcast::pickle {

/// A pickled NumPy array of numbers. Its data stays in the file.
std::optional<Tensor> numpy_array(const Pickle& pickle, const Item& item);

/// A pickled NumPy scalar of a real type.
std::optional<Value> numpy_scalar(const Pickle& pickle, const Item& item);

}  // namespace weightcast::pickle
