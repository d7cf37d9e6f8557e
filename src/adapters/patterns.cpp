#include "adapters/patterns.h"

#include <algorithm>

#include "core/fail.h"

namespace weightcast::adapters {
namespace {

/// `condition` is the number of the weight's inputs, or a formula of its `rows` and `columns`.
bool has_extents(const Patch& patch, const Json& condition) {
  const Shape shape = shape_of(patch.change);
  if (shape.size() < 2) return false;
  if (condition.is_number()) return condition == columns_of(shape);
  return is_true(
      evaluate(condition, Scope().with("rows", shape.front()).with("columns", columns_of(shape))));
}

/// Tells which signs an adapter shows. A sign is a glob on a module's name with underscores for
/// dots, a pair of such a glob and a condition on its extents, or a formula that asks `has(glob)`.
class SignReader {
 public:
  SignReader(const Family& family, std::span<const Patch* const> patches)
      : family_(family), patches_(patches) {}

  bool shows_any(const Json& signs) const {
    return std::ranges::any_of(signs, [&](const Json& sign) { return shows(sign); });
  }

 private:
  bool shows(const Json& sign) const {
    if (sign.is_array()) return !sign.empty() && has_module(sign.front(), sign.back());
    if (!sign.is_string() || !sign.get<std::string>().starts_with('=')) return has_module(sign, {});
    const auto has = [&](std::string_view name, const Json& globs) {
      return name == "has" ? std::optional<Json>(has_module(globs, {})) : std::nullopt;
    };
    return is_true(evaluate(sign, {.function = has}));
  }

  bool has_module(const Json& globs, const Json& condition) const {
    const Pattern pattern = Pattern::any_glob(strings_in(globs));
    // kohya's dialect leaves out the prefix of a language model.
    const std::string& optional = family_.optional_prefix;
    return std::ranges::any_of(patches_, [&](const Patch* patch) {
      const bool is_named =
          pattern.found_in(flattened(patch->module)) ||
          (patch->is_flat && pattern.found_in(flattened(optional + patch->module)));
      return is_named && (condition.is_null() || has_extents(*patch, condition));
    });
  }

  const Family& family_;
  std::span<const Patch* const> patches_;
};

}  // namespace

std::unique_ptr<NameMap> adapter_map(const Facts& facts) {
  const Json& own = facts.family().adapters.names;
  return std::make_unique<NameMap>(facts, own.is_null() ? facts.family().names : own);
}

std::unique_ptr<NameMap> usual_map(const Family& family) {
  const Model nothing;
  return adapter_map(Facts(family, nothing));
}

std::optional<std::string> module_in(const Family& family, const NameMap& map, Side side,
                                     const Patch& patch) {
  const std::string optional = side == Side::huggingface ? family.optional_prefix : "";
  for (const std::string& prefix : {std::string(), optional}) {
    // The table names some layers, such as norms, by their tensors.
    for (const std::string_view ending : {"", ".weight", ".scale"}) {
      std::optional<std::string> found =
          map.unflatten(side, prefix + patch.module + std::string(ending));
      if (!found || !found->ends_with(ending)) continue;
      found->resize(found->size() - ending.size());
      return found;
    }
  }
  return std::nullopt;
}

std::optional<std::string> first_original_name(const Family& family, const NameMap& map,
                                               const Patch& patch) {
  const auto module = module_in(family, map, Side::native, patch);
  const auto names = module ? map.find(Side::native, *module + ".weight") : std::nullopt;
  const auto first = names ? map.find(Side::huggingface, names->hub.front()) : std::nullopt;
  // One of the names may fuse what another has apart.
  return first && first->hub == names->hub ? std::optional(module_of(first->native)) : std::nullopt;
}

bool rules_out(const Family& family, std::span<const Patch* const> patches) {
  const SignReader reader(family, patches);
  return std::ranges::any_of(family.adapters.unlike,
                             [&](const Json& signs) { return reader.shows_any(signs); });
}

const Family* family_of(std::span<const Patch* const> patches, Purpose purpose,
                        const Context& context) {
  const Family* best = nullptr;
  std::size_t most = 0;
  for (const Family* family : families(context)) {
    if (family->purpose != purpose ||
        !SignReader(*family, patches).shows_any(family->adapters.signs) ||
        rules_out(*family, patches)) {
      continue;
    }
    const std::unique_ptr<NameMap> map = usual_map(*family);
    const auto covered =
        static_cast<std::size_t>(std::ranges::count_if(patches, [&](const Patch* patch) {
          return module_in(*family, *map, Side::huggingface, *patch) ||
                 module_in(*family, *map, Side::native, *patch);
        }));
    // A family without a table is accepted on its signs alone.
    if (map->empty() && best == nullptr) return family;
    // Unrelated denoisers share a few names, such as those of their first and last layers.
    const bool is_enough = purpose != Purpose::denoiser || 2 * covered >= patches.size();
    if (covered > most && is_enough) {
      best = family;
      most = covered;
    }
  }
  return best;
}

}  // namespace weightcast::adapters
