#pragma once

// Picks the format to write, from --format or from the output's name.

#include <filesystem>
#include <string_view>

#include "formats/format.h"

namespace weightcast {

/// The format called `name` or, if that is empty, the one that `output` implies. Throws unless the
/// format has a writer.
const Format& output_format(const std::filesystem::path& output, std::string_view name);

}  // namespace weightcast
