#pragma once

#include <string>

#include "cli/parser.h"
#include "weightcast/open.h"

namespace weightcast::cli {

inline constexpr const char* model_help =
    "A file, a model or pipeline folder, a shard or its index, or hf://owner/name[@rev][/path]";

/// The options of every command that opens a model.
void describe_reading(Parser& parser, OpenOptions& options);

}  // namespace weightcast::cli
