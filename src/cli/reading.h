#pragma once

// How commands speak of the models that they read: in --help, and in what they write.

#include <string>

namespace weightcast::cli {

inline constexpr const char* model_help =
    "A file, a model or pipeline folder, a shard or its index, or hf://owner/name[@rev][/path]";

/// The last part of a path: a page or a picture that is shared should not show its maker's folders.
std::string name_for_the_record(const std::string& path);

}  // namespace weightcast::cli
