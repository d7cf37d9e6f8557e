#pragma once

#include <filesystem>
#include <string_view>

#include "formats/format.h"

namespace weightcast {

/// The format of that name or, if that is empty, the one that `output` implies. It has a writer.
const Format& output_format(const std::filesystem::path& output, std::string_view name);

}  // namespace weightcast
