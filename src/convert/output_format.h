#pragma once

// Picks the format to write, from --format or from the output's name.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "formats/format.h"

namespace weightcast {

/// The format called `name` or, if that is empty, the one that `output` implies. Throws unless the
/// format has a writer.
const Format& output_format(const std::filesystem::path& output, std::string_view name);

/// The names that --format takes.
std::vector<std::string> written_format_names();

}  // namespace weightcast
