#include "adapters/locate.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "core/fail.h"
#include "core/pattern.h"
#include "core/text.h"
#include "families/roles.h"
#include "families/translate.h"

namespace weightcast::adapters {
namespace {

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// A 1x1 convolution is a matrix, and LoHa and LoKr may have the kernel among their columns.
bool is_same_weight(const Patch& patch, const Shape& change, const Shape& weight) {
  if (squeezed(change) == squeezed(weight)) {
    return !patch.magnitude || (!weight.empty() && change.front() == weight.front());
  }
  return is_factored(patch.change) && change.size() == 2 && !weight.empty() &&
         change[0] == weight[0] && change[1] == columns_of(weight);
}

/// A wrapper that the adapter's names have and the base's lack, or the other way round. Never both,
/// or a text tower's adapter would fit a vision tower.
struct Shift {
  std::string dropped;
  std::string added;

  auto operator<=>(const Shift&) const = default;
};

}  // namespace

/// A region's tensors in both namings, by their names with underscores for dots.
struct Locator::Index {
  Region region;
  /// Whether it is all of a base that also has regions for its models.
  bool is_whole = false;
  std::unordered_multimap<std::string, Site> sites{};

  void add(Site site) {
    std::string flat = flattened(site.name);
    sites.emplace(std::move(flat), std::move(site));
  }

  std::vector<const Site*> find(const Patch& patch, const Shift& shift) const {
    std::vector<const Site*> found;
    if (!flattened(patch.module).starts_with(flattened(shift.dropped))) return found;
    const std::string module = shift.added + patch.module.substr(shift.dropped.size());
    for (const std::string_view ending : endings_of(patch)) {
      const std::string name = module + std::string(ending);
      const auto [first, last] = sites.equal_range(flattened(name));
      for (auto each = first; each != last; ++each) {
        // OpenCLIP's in_proj_weight is the one name that ends in an underscore and not a dot.
        const bool is_exact =
            each->second.name == name || each->second.name.starts_with(module + "_");
        if (patch.is_flat || is_exact) found.push_back(&each->second);
      }
      if (!found.empty()) break;
    }
    return found;
  }

  std::set<Shift> shifts_for(std::span<const Patch* const> patches) const {
    std::set<Shift> shifts{{}};
    // Where some names match as they are, the others are no more than missing.
    const auto is_found = [&](const Patch* patch) { return !find(*patch, {}).empty(); };
    if (std::ranges::all_of(patches, is_found)) return shifts;
    const bool is_unknown = region.part == nullptr && std::ranges::none_of(patches, is_found);
    static const Pattern usual_wrapper(R"(^(model|transformer|unet)\.$)");
    for (const Patch* patch : {patches.front(), patches[patches.size() / 2], patches.back()}) {
      const std::size_t end = patch->module.find(patch->is_flat ? '_' : '.');
      const std::string first = patch->module.substr(0, end);
      static const Pattern names_a_part("vis|text|audio|language|coder");
      const bool may_wrap = is_unknown && !is_whole && !names_a_part.found_in(first);
      if (end != std::string::npos && (may_wrap || usual_wrapper.found_in(first + "."))) {
        shifts.insert({first + ".", ""});
      }
      const std::string ending = "_" + flattened(patch->module) + "_weight";
      for (const auto& [flat, site] : sites) {
        if (!flat.ends_with(ending)) continue;
        const std::string prefix = site.name.substr(0, flat.size() - ending.size() + 1);
        // In a known family, any other would be a block whose layer has the module's name.
        const bool is_wrapper =
            is_unknown || usual_wrapper.found_in(prefix) ||
            (region.part != nullptr &&
             prefix == region.part->family->description.value("optional_prefix", ""));
        if (prefix.ends_with('.') && is_wrapper) shifts.insert({"", prefix});
      }
    }
    return shifts;
  }

  void add_other_naming(const Model& base, const std::map<std::string, std::string>& stored,
                        const std::string& name) {
    const Side side = region.part->side();
    std::optional<Correspondence> names = region.map->find(side, name);
    if (!names || (side == Side::hub && names->piece > 0)) return;
    Site site{&region, names->native, opposite(side), base.at(stored.at(name)).shape(), {}};
    const auto weight =
        stored.find(name.ends_with("bias") ? name.substr(0, name.rfind("bias")) + "weight" : name);
    if (weight != stored.end() && base.at(weight->second).shape().size() > 1) {
      site.columns = base.at(weight->second).shape()[1];
    }
    if (names->reshaping->transposes) std::ranges::reverse(site.shape);
    if (site.shape.empty()) return;
    if (side == Side::native) {
      site.tensors = {stored.at(name)};
      const std::vector<Range> rows = piece_rows(*names, site.shape[0], site.columns);
      for (names->piece = 0; names->piece < rows.size(); ++names->piece) {
        site.name = names->hub[names->piece];
        site.shape[0] = rows[names->piece].count;
        site.names = names;
        add(site);
      }
      return;
    }
    for (const std::string& piece : names->hub) {
      const auto found = stored.find(piece);
      if (found == stored.end() || base.at(found->second).shape().empty()) return;
      if (!site.tensors.empty()) site.shape[0] += base.at(found->second).shape()[0];
      site.tensors.push_back(found->second);
    }
    site.names = names;
    add(site);
  }

  bool takes(Owner owner) const {
    if (owner == Owner::unknown) return true;
    const Owner own = owner_of(region);
    // Which of a pipeline's CLIP encoders a lone one is shows only in its shapes.
    const bool is_lone = region.part != nullptr && region.part->slot == nullptr &&
                         region.prefix.find('/') == std::string::npos && !is_named;
    return own == owner || own == Owner::unknown ||
           (is_lone && own == Owner::text && owner == Owner::clip_g);
  }

  /// Whether the user or a pipeline gave the region its name.
  bool is_named = false;
};

struct Locator::Attempt {
  const Index* index;
  std::vector<Location> locations;
  std::set<std::string> tensors{};
  std::size_t named = 0;
  std::size_t fitted = 0;

  auto score() const { return std::pair(fitted, named); }
};

Locator::Locator(const Model& base, const Context& context)
    : base_(base), parts_(find_parts(base, context)), has_conv1d_(has_conv1d_layers(base)) {
  const auto add_index = [&](Region region, const auto& holds) -> Index& {
    Index& index = *indices_.emplace_back(std::make_unique<Index>(Index{std::move(region)}));
    index.is_named = !base.origin.component.empty();
    const Part* part = index.region.part;
    std::map<std::string, std::string> stored;
    for (const NamedTensor& entry : base.tensors()) {
      if (!holds(entry.name)) continue;
      std::string name = part != nullptr ? name_in(*part, base, entry.name)
                                         : entry.name.substr(index.region.prefix.size());
      index.add({&index.region,
                 name,
                 part != nullptr ? part->side() : Side::hub,
                 entry.tensor.shape(),
                 {entry.name}});
      stored.emplace(std::move(name), entry.name);
    }
    if (part == nullptr) return index;
    index.region.map = std::make_unique<NameMap>(
        Facts(*part->family, base, known_config(base, *part), part->prefix, part->slot));
    for (const auto& [name, full] : stored) {
      located(tensor_label(full), [&] { index.add_other_naming(base, stored, name); });
    }
    return index;
  };
  const auto is_stray = [&](std::string_view name) {
    return weightcast::owner_of(name, parts_) == nullptr;
  };
  for (const Part& part : parts_) {
    add_index({part.component, part.prefix, &part},
              [&](std::string_view name) { return weightcast::owner_of(name, parts_) == &part; });
  }
  for (const Component& component : base.components) {
    const std::string prefix = component.name + "/";
    add_index({component.name, prefix},
              [&](std::string_view name) { return name.starts_with(prefix) && is_stray(name); });
  }
  if (base.components.empty()) add_index({base.origin.component, ""}, is_stray);
  if (!parts_.empty()) {
    add_index({}, [](std::string_view /*name*/) { return true; }).is_whole = true;
  }
  std::erase_if(indices_, [](const auto& index) { return index->sites.empty(); });
}

Locator::~Locator() = default;

Location Locator::fit(const Patch& patch, const Site& site) const {
  const Shape change = shape_of(patch.change);
  const Shape& weight = site.shape;
  const Kind kind = info(base_.at(site.tensors.front()).dtype()).kind;
  if (kind != Kind::floating && kind != Kind::quantized) {
    return {.reason = "the base's tensor is not a weight"};
  }
  const bool are_matrices = change.size() == 2 && weight.size() == 2;
  const bool is_conv1d = has_conv1d_ ? is_conv1d_name(site.name) : patch.is_turned;
  if (is_factored(patch.change) && are_matrices && is_conv1d &&
      change == Shape{weight[1], weight[0]}) {
    return {.site = &site, .is_turned = true};
  }
  const bool has_its_lengths =
      !patch.magnitude || !patch.magnitude->is_per_input ||
      (weight.size() > 1 && patch.magnitude->lengths.elements() == weight[1]);
  if (is_same_weight(patch, change, weight) && has_its_lengths) return {&site};
  const Part* part = site.region->part;
  if (are_matrices && change[0] == weight[0] && part != nullptr && patch.is_sum() &&
      std::holds_alternative<Product>(patch.change) &&
      may_widen(*part->family, module_of(site.name))) {
    return {&site};
  }
  // PEFT saves the whole table of a vocabulary that has grown.
  const bool is_table = std::holds_alternative<Replacement>(patch.change) && !site.names &&
                        are_matrices && change[1] == weight[1] && is_token_table(site.name);
  if (is_table) return {&site};
  return {.reason = fmt::format("it is for a weight of {}, and the base's is {}",
                                shape_text(change), shape_text(weight))};
}

std::vector<Locator::Attempt> Locator::attempts(std::span<const Patch* const> patches,
                                                const Index& index) const {
  std::vector<Attempt> all;
  for (const Shift& shift : index.shifts_for(patches)) {
    // A few names mean different layers in the two namings, so the others decide for them.
    std::vector<std::vector<const Site*>> found;
    std::map<Side, std::size_t> votes;
    for (const Patch* patch : patches) {
      found.push_back(index.find(*patch, shift));
      if (found.back().empty()) found.back() = index.find(*patch, {});
      if (found.back().size() == 1) ++votes[found.back().front()->side];
    }
    const Side own = index.region.part != nullptr ? index.region.part->side() : Side::hub;
    const Side usual = votes[opposite(own)] > votes[own] ? opposite(own) : own;
    std::map<const Site*, std::string> claims;
    Attempt& attempt = all.emplace_back(Attempt{&index, {}});
    for (std::size_t i = 0; i < patches.size(); ++i) {
      std::vector<const Site*>& sites = found[i];
      if (std::ranges::count(sites, usual, &Site::side) > 0) {
        std::erase_if(sites, [&](const Site* site) { return site->side != usual; });
      }
      const auto is_rival = [&](const Site* site) { return site->name != sites.front()->name; };
      Location location{.reason = "the base has no such layer"};
      if (!sites.empty()) {
        ++attempt.named;
        location = std::ranges::any_of(sites, is_rival)
                       ? Location{.reason = "its name stands for several layers"}
                       : fit(*patches[i], *sites.front());
      }
      const std::string module = flattened(patches[i]->module);
      if (location.site != nullptr && shift != Shift() &&
          claims.try_emplace(location.site, module).first->second != module) {
        location = {.reason = "another module fits the same layer"};
      }
      if (location.site != nullptr) {
        ++attempt.fitted;
        attempt.tensors.insert(location.site->tensors.begin(), location.site->tensors.end());
      }
      attempt.locations.push_back(std::move(location));
    }
  }
  return all;
}

std::vector<Location> Locator::locate(std::span<const Patch> patches) const {
  std::map<Owner, std::vector<const Patch*>> groups;
  for (const Patch& patch : patches) groups[patch.owner].push_back(&patch);
  std::vector<Location> locations(patches.size());
  std::set<const Index*> claimed;
  for (const auto& [owner, group] : groups) {
    std::vector<Attempt> all;
    for (const auto& index : indices_) {
      if (!index->takes(owner) || claimed.contains(index.get()) ||
          (index->is_whole && owner != Owner::unknown)) {
        continue;
      }
      std::ranges::move(attempts(group, *index), std::back_inserter(all));
    }
    const auto best = std::ranges::max_element(all, {}, &Attempt::score);
    for (const Attempt& other : all) {
      if (best->fitted > 0 && other.fitted == best->fitted && other.tensors != best->tensors) {
        fail<UsageError>("it fits both {} and {}; pick one model with --component or --root",
                         quote(*best->tensors.begin()), quote(*other.tensors.begin()));
      }
    }
    const bool is_there = best != all.end() && (best->fitted > 0 || owner == Owner::unknown ||
                                                owner_of(best->index->region) == owner ||
                                                (owner == Owner::denoiser && parts_.empty()));
    if (is_there && owner != Owner::unknown && best->fitted > 0) claimed.insert(best->index);
    for (std::size_t i = 0; i < group.size(); ++i) {
      locations[static_cast<std::size_t>(group[i] - patches.data())] =
          is_there ? best->locations[i]
                   : Location{.reason = fmt::format("the base has no {}", title_of(owner)),
                              .lacks_owner = true};
    }
  }
  return locations;
}

Owner owner_of(const Region& region) {
  const std::string& component = region.component;
  const Family* family = region.part != nullptr ? region.part->family : nullptr;
  if (family != nullptr ? family->purpose == Purpose::denoiser
                        : component == "unet" || component.starts_with("transformer")) {
    return Owner::denoiser;
  }
  if (family != nullptr && family->purpose == Purpose::text && family->name.ends_with("t5")) {
    return Owner::t5;
  }
  if (component == "text_encoder_2") return Owner::clip_g;
  const bool is_encoder = component.starts_with("text_encoder") ||
                          (family != nullptr && family->purpose == Purpose::text);
  return is_encoder ? Owner::text : Owner::unknown;
}

bool may_widen(const Family& family, std::string_view module) {
  return std::ranges::count(strings_in(field_of(family["adapters"], "widen")), module) > 0;
}

}  // namespace weightcast::adapters
