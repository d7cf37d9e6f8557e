#pragma once

// Which of a folder's files `push` sends.

#include <filesystem>
#include <string>
#include <vector>

#include "weightcast/hub.h"

namespace weightcast {

/// The paths within `folder` to upload. The files that stay behind are added to `result`. Throws at
/// a link that `convert` would not follow.
std::vector<std::string> files_to_push(const std::filesystem::path& folder,
                                       const PushOptions& options, Pushed& result,
                                       const Context& context);

}  // namespace weightcast
