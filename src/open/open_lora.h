#pragma once

#include <filesystem>

#include "weightcast/open.h"

namespace weightcast {

/// `open_lora` for what may be either a model or an adapter, so a folder with both is refused.
Model open_any(const std::filesystem::path& path, const OpenOptions& options,
               const Context& context);

}  // namespace weightcast
