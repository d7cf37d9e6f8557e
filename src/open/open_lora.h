#pragma once

// Opens a path that may be a model or an adapter, including a folder of one adapter per component.

#include <filesystem>

#include "weightcast/open.h"

namespace weightcast {

/// Like `open_lora`, but a folder with both a model and an adapter is refused, since either may be
/// meant.
Model open_any(const std::filesystem::path& path, const OpenOptions& options,
               const Context& context);

}  // namespace weightcast
