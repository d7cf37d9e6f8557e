#include "families/accounting.h"

#include <algorithm>
#include <optional>

#include "families/layouts/name_map.h"

namespace weightcast {
namespace {

using Entries = std::vector<const NamedTensor*>;

/// A user's description may list no tensors at all, and is then taken at its signs.
bool lists_its_tensors(const Family& family) {
  return !family.names.empty() || !family.modules.empty();
}

/// Matches the family's modules, whatever lies inside them, and `globs`.
Pattern modules_or(const Family& family, Strings globs) {
  for (const std::string& module : family.modules) {
    globs.insert(globs.end(), {module, module + ".*"});
  }
  return Pattern::any_glob(globs);
}

/// Whether a family around the part has it among its modules, as an image model has the language
/// model that it is built on.
bool is_a_module(const Part& part, const Model& model, const Rivals& rivals) {
  const auto has_it = [&](const Part& outer) {
    const std::string anchor = name_in(outer, model, part.prefix + part.naming->anchor);
    return !outer.family->modules.empty() && modules_or(*outer.family, {}).found_in(anchor);
  };
  return std::any_of(rivals.upper_bound(part.prefix), rivals.end(), [&](const auto& place) {
    return part.prefix.starts_with(place.first) && std::ranges::any_of(place.second, has_it);
  });
}

/// Whether the tensor is a scale or the like, which `--raw` leaves beside or under its weight.
bool is_raw_companion(const NamedTensor& entry, const Model& model) {
  const std::string& name = entry.name;
  if (!model.origin.is_raw || name.ends_with(".weight") || name.ends_with(".bias")) return false;
  const std::size_t layer = std::min(name.rfind(".weight."), name.rfind('.'));
  return model.find(name.substr(0, layer) + ".weight") != nullptr;
}

Strings strangers_to(const Part& part, const Model& model, const Entries& weights) {
  const NameMap table(Facts(*part.family, model, {}, part.prefix));
  const Pattern listed = modules_or(*part.family, part.family->unnamed);
  Strings strangers;
  for (const NamedTensor* entry : weights) {
    const std::string name = name_in(part, model, entry->name);
    if (!listed.found_in(name) && !table.find(part.side(), name)) strangers.push_back(entry->name);
  }
  return strangers;
}

std::optional<Part> nearest_of(const std::vector<Part>& rivals, const Model& model,
                               const Entries& weights) {
  Part nearest = rivals.front();
  if (!lists_its_tensors(*nearest.family)) return nearest;
  nearest.strangers = strangers_to(nearest, model, weights);
  for (auto next = rivals.begin() + 1; next != rivals.end() && nearest.is_relative(); ++next) {
    if (!lists_its_tensors(*next->family)) continue;
    Part part = *next;
    part.strangers = strangers_to(part, model, weights);
    if (part.strangers.size() < nearest.strangers.size()) nearest = std::move(part);
  }
  return 2 * nearest.strangers.size() > weights.size() ? std::nullopt : std::optional(nearest);
}

}  // namespace

std::vector<Part> accounted_parts(const Model& model, const Rivals& rivals) {
  std::vector<Part> parts;
  for (const auto& [prefix, candidates] : rivals) {
    // HiDream-O1 has Qwen3-VL's names, and so holds the anchor of a family with a shorter prefix.
    const bool is_taken = owner_of(prefix + candidates.front().naming->anchor, parts) != nullptr;
    if (is_taken || is_a_module(candidates.front(), model, rivals)) continue;
    Entries weights;
    for (const NamedTensor& entry : model.tensors()) {
      if (entry.name.starts_with(prefix) && owner_of(entry.name, parts) == nullptr &&
          is_weight(entry) && !is_raw_companion(entry, model)) {
        weights.push_back(&entry);
      }
    }
    if (auto part = nearest_of(candidates, model, weights)) parts.push_back(*std::move(part));
  }
  return parts;
}

}  // namespace weightcast
