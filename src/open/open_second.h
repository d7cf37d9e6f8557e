#pragma once

// Opens the second model of `diff`.

#include <filesystem>

#include "weightcast/open.h"

namespace weightcast {

/// Opens a model with the options of the one it is compared with. Options that pick part of a model
/// apply only if it has that part, so that a source can be compared with what was converted from
/// it.
Model open_counterpart(const std::filesystem::path& path, OpenOptions options,
                       const Context& context);

}  // namespace weightcast
