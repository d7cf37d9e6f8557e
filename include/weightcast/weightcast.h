#pragma once

// The whole public API. A conversion takes three steps:
//
//   Model model = open("model.safetensors");                     // reads headers only
//   Plan planned = plan(model, "out.gguf", {.type = "q4_k_m"});  // transforms and lays out
//   Summary summary = execute(planned);                          // moves the data

#include <string_view>

#include "weightcast/card.h"
#include "weightcast/commands.h"
#include "weightcast/context.h"
#include "weightcast/convert.h"
#include "weightcast/diff.h"
#include "weightcast/dtype.h"
#include "weightcast/embedding.h"
#include "weightcast/error.h"
#include "weightcast/generate.h"
#include "weightcast/graph.h"
#include "weightcast/hub.h"
#include "weightcast/inspect.h"
#include "weightcast/load.h"
#include "weightcast/lora.h"
#include "weightcast/metadata.h"
#include "weightcast/model.h"
#include "weightcast/open.h"
#include "weightcast/release.h"
#include "weightcast/session.h"
#include "weightcast/tensor.h"
#include "weightcast/values.h"
#include "weightcast/verify.h"

namespace weightcast {

/// The library's version, such as "0.1.0".
std::string_view version();

/// The instruction set that the kernels run on, such as "avx2". The environment variable
/// WEIGHTCAST_ISA overrides the choice; the bytes written never depend on it.
std::string_view instruction_set();

}  // namespace weightcast
