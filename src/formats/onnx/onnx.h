#pragma once

// An ONNX file is one protobuf message, with no magic number. Its tensors lie inside it, as bytes
// or as lists of numbers, or in files beside it. schema.h has the numbers of the fields.

#include <string_view>

#include "formats/format.h"
#include "formats/graph/graph_file.h"

namespace weightcast::onnx {

bool recognises(std::string_view head);
std::shared_ptr<graphs::GraphFile> read(const graphs::GraphInput& input);

/// A file that holds one TensorProto, as the inputs and outputs of ONNX's test data do.
bool recognises_tensor(std::string_view head);
Model read_tensor(const Input& input);

}  // namespace weightcast::onnx
