#pragma once

// Translates patches between a family's two namings, splitting or joining them where one naming
// fuses several projections into one weight.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "adapters/adapter.h"
#include "families/layouts/name_map.h"

namespace weightcast::adapters {

/// The rows of a tensor of the base, if there is a base and it has that tensor.
using RowsInBase = std::function<std::optional<std::uint64_t>(const std::string& tensor)>;

/// Puts patches in the naming `to`. Those already in it, or not in the table, stay as they are.
std::vector<Patch> translated(std::vector<Patch> patches, const NameMap& map, Side to,
                              const RowsInBase& rows_in_base);

}  // namespace weightcast::adapters
