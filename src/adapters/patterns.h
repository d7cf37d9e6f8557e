#pragma once

// What a family's description says of adapters: the signs that tell it, and its table of layers.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "adapters/adapter.h"
#include "families/layouts/name_map.h"

namespace weightcast::adapters {

/// A field of the family's `adapters`, or null.
const Json& adapter_field(const Family& family, std::string_view field);

/// The family's table for adapters if it has one, and otherwise that for whole models.
std::unique_ptr<NameMap> adapter_map(const Facts& facts);

/// The same for a model of the family's usual depth.
std::unique_ptr<NameMap> usual_map(const Family& family);

/// The patch's module as the table spells it on that side, whatever mixture of dots and underscores
/// the adapter has.
std::optional<std::string> module_in(const Family& family, const NameMap& map, Side side,
                                     const Patch& patch);

/// Whether the patches have names or shapes that only the family's relatives have.
bool rules_out(const Family& family, std::span<const Patch* const> patches);

/// Of the families of that purpose that the patches show signs of and do not rule out, the one
/// whose table covers the most of them; null if there is none.
const Family* family_of(std::span<const Patch* const> patches, Purpose purpose,
                        const Context& context);

}  // namespace weightcast::adapters
