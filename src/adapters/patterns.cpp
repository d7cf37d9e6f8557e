#include "adapters/patterns.h"

#include <algorithm>

#include "core/fail.h"

namespace weightcast::adapters {
namespace {

/// A sign is a glob on a module's name with underscores for dots, or a pair of such a glob and the
/// number of the module's inputs.
bool shows(const Json& sign, std::span<const Patch* const> patches) {
  const Json& glob = sign.is_array() && !sign.empty() ? sign.front() : sign;
  const Pattern pattern = any_of_globs(glob);
  return std::ranges::any_of(patches, [&](const Patch* patch) {
    return pattern.found_in(flattened(patch->module)) &&
           (!sign.is_array() || sign.back() == columns_of(shape_of(patch->change)));
  });
}

}  // namespace

std::unique_ptr<NameMap> usual_map(const Family& family) {
  const Model nothing;
  return std::make_unique<NameMap>(Facts(family, nothing));
}

std::optional<std::string> module_in(const Family& family, const NameMap& map, Side side,
                                     const Patch& patch) {
  const std::string optional =
      side == Side::hub ? family.description.value("optional_prefix", "") : "";
  for (const std::string& prefix : {std::string(), optional}) {
    const std::string name = prefix + patch.module;
    // The table names some layers, such as norms, by their tensors.
    for (const std::string_view ending : {"", ".weight", ".scale"}) {
      std::optional<std::string> found = map.unflatten(side, name + std::string(ending));
      if (!found || !found->ends_with(ending)) continue;
      found->resize(found->size() - ending.size());
      if (patch.is_flat || found == name) return found;
    }
  }
  return std::nullopt;
}

const Family* family_of(std::span<const Patch* const> patches, Purpose purpose,
                        const Context& context) {
  const Family* best = nullptr;
  std::size_t most = 0;
  for (const Family* family : families(context)) {
    const Json& signs = field_of((*family)["adapters"], "signs");
    const auto is_shown = [&](const Json& sign) { return shows(sign, patches); };
    if (family->purpose != purpose || std::ranges::none_of(signs, is_shown)) continue;
    const std::unique_ptr<NameMap> map = usual_map(*family);
    const auto covered =
        static_cast<std::size_t>(std::ranges::count_if(patches, [&](const Patch* patch) {
          return module_in(*family, *map, Side::hub, *patch) ||
                 module_in(*family, *map, Side::native, *patch);
        }));
    if (covered > most || (best == nullptr && map->empty())) {
      best = family;
      most = covered;
    }
  }
  return best;
}

}  // namespace weightcast::adapters
