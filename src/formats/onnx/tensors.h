#pragma once

// Finds the values of an ONNX tensor: in raw bytes, in lists of numbers, or in an external file.

#include <functional>
#include <string>

#include "formats/onnx/fields.h"

namespace weightcast::onnx {

using Beside = std::function<SharedBytes(const std::string& name)>;

/// Gives a TensorProto its constant, wherever the values lie, and drops the fields that said where.
void finish_tensor(Field& tensor, const Payloads& payloads, const Beside& beside);

}  // namespace weightcast::onnx
