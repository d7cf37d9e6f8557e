#pragma once

// The exception for errors that come from inside ONNX Runtime or OpenVINO.

#include "weightcast/error.h"

namespace weightcast::runtime {

/// What a runtime reported, in its own words.
struct Failure : Error {
  using Error::Error;
};

}  // namespace weightcast::runtime
