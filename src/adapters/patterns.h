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

/// The family's table of names for adapters if it has one, or else its table for whole models.
std::unique_ptr<NameMap> adapter_map(const Facts& facts);

/// The `adapter_map` for a model of the family's usual depth.
std::unique_ptr<NameMap> usual_map(const Family& family);

/// The patch's module as the table spells it on that side, whatever mixture of dots and underscores
/// the adapter has.
std::optional<std::string> module_in(const Family& family, const NameMap& map, Side side,
                                     const Patch& patch);

/// Of the table's original names for the patch's layer, the first, which is ComfyUI's.
std::optional<std::string> first_original_name(const Family& family, const NameMap& map,
                                               const Patch& patch);

/// Whether the patches have names or shapes that only the family's relatives have.
bool rules_out(const Family& family, std::span<const Patch* const> patches);

/// The family whose table covers the most patches, among those of that purpose whose signs the
/// patches show and do not rule out; null if there is none.
const Family* family_of(std::span<const Patch* const> patches, Purpose purpose,
                        const Context& context);

}  // namespace weightcast::adapters
