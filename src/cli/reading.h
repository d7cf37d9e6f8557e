#pragma once

// The options that say how a model is opened, which most commands share.

#include <string>

#include "cli/parser.h"
#include "weightcast/open.h"

namespace weightcast::cli {

inline constexpr const char* model_help =
    "A file, a model or pipeline folder, a shard or its index, or hf://owner/name[@rev][/path]";

void describe_paddle_layout(Parser& parser, OpenOptions& options);

void describe_prediction(Parser& parser, OpenOptions& options);

/// Declares the options of every command that opens a model.
void describe_reading(Parser& parser, OpenOptions& options);

/// The last part of a path: a page or a picture that is shared should not show its maker's folders.
std::string name_for_the_record(const std::string& path);

}  // namespace weightcast::cli
