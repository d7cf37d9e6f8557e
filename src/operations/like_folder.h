#pragma once

#include <filesystem>

#include "families/side_files.h"

namespace weightcast {

/// The configs, tokenizers and schedulers of a model's or a pipeline's folder. It need hold no
/// weights.
SideFiles read_like_folder(const std::filesystem::path& folder);

}  // namespace weightcast
