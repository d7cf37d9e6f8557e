#pragma once

#include <filesystem>

#include "operations/opening.h"

namespace weightcast {

/// The public `open_lora`, among any files.
Model open_lora(const Opening& opening, const std::filesystem::path& path);

}  // namespace weightcast
