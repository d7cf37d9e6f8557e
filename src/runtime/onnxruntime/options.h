#pragma once

// Translates a session's device, precision and settings into ONNX Runtime's session options.

#include "runtime/backend.h"
#include "runtime/onnxruntime/api.h"

namespace weightcast::runtime::ort {

/// Sets the provider, threads, shapes and settings, and returns what it set.
SessionProperties configure(SessionOptions* options, const Compilation& job,
                            const Context& context);

}  // namespace weightcast::runtime::ort
