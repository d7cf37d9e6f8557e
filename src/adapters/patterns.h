#pragma once

// A family's table of names, applied to adapters that come without their base.

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "adapters/adapter.h"
#include "families/name_map.h"

namespace weightcast::adapters {

/// For a model of the family's usual depth.
std::unique_ptr<NameMap> usual_map(const Family& family);

/// The patch's module with its dots, if the table has it on that side.
std::optional<std::string> module_in(const Family& family, const NameMap& map, Side side,
                                     const Patch& patch);

/// Of the families of that purpose that the patches show signs of, the one whose table covers the
/// most of them; null if there is none.
const Family* family_of(std::span<const Patch* const> patches, Purpose purpose,
                        const Context& context);

}  // namespace weightcast::adapters
