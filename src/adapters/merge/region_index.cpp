#include "adapters/merge/region_index.h"

#include <algorithm>
#include <array>

#include "adapters/patterns.h"
#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "families/layouts/translate.h"

namespace weightcast::adapters {
namespace {

/// PEFT names the modules of a running model, which a checkpoint may have under other names:
/// nn.MultiheadAttention's are wrapped, and transformers saves models with several towers in an
/// older layout. An entry that starts with a dot may match anywhere.
constexpr auto saved_names = std::to_array<std::pair<std::string_view, std::string_view>>({
    {".base_layer.", "."},
    {"model.language_model.", "language_model.model."},
    {"model.language_model.", "model."},
    {"lm_head", "language_model.lm_head"},
    {"model.vision_tower.", "vision_tower."},
    {"model.vision_tower.", "vision_tower.vision_model."},
    {"model.multi_modal_projector.", "multi_modal_projector."},
    {"model.audio_tower.", "audio_tower."},
    {"model.visual.", "visual."},
});

}  // namespace

RegionIndex::RegionIndex(Region region, const Model& base, const std::vector<std::string>& names,
                         bool is_whole)
    : region_(std::move(region)), is_whole_(is_whole), is_named_(!base.origin.component.empty()) {
  const Part* part = region_.part;
  std::map<std::string, std::string> stored;
  for (const std::string& full : names) {
    std::string name = full;
    if (!full.starts_with(region_.prefix)) {
      std::ranges::replace(name, '/', '.');
    } else {
      name = part != nullptr ? name_in(*part, base, full) : full.substr(region_.prefix.size());
    }
    add({&region_,
         name,
         part != nullptr ? part->side() : Side::huggingface,
         base.at(full).shape(),
         {full}});
    stored.emplace(std::move(name), full);
  }
  if (part == nullptr) return;
  region_.map =
      adapter_map(Facts(*part->family, base, known_config(base, *part), part->prefix, part->slot));
  for (const auto& entry : stored) {
    located(tensor_label(entry.second), [&] { add_other_naming(base, stored, entry.first); });
  }
}

void RegionIndex::add(Site site) {
  std::string flat = flattened(site.name);
  sites_.emplace(std::move(flat), std::move(site));
}

void RegionIndex::add_other_naming(const Model& base,
                                   const std::map<std::string, std::string>& stored,
                                   const std::string& name) {
  const Side side = region_.part->side();
  std::optional<Correspondence> names = region_.map->find(side, name);
  if (!names || (side == Side::huggingface && names->piece > 0)) return;
  Site site{&region_, names->native, opposite(side), base.at(stored.at(name)).shape(), {}};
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
      // The original naming may also have the piece as a layer of its own, as Flux 3's does.
      const auto alone = region_.map->find(Side::huggingface, site.name);
      if (rows.size() > 1 && alone && alone->hub.size() == 1) {
        sites_.emplace(flattened(alone->native), site);
      }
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

bool RegionIndex::takes(Owner owner) const {
  if (owner == Owner::unknown) return true;
  if (is_whole_) return false;
  const Owner own = owner_of(region_);
  // Only shapes show whether a CLIP encoder by itself is a pipeline's first or second.
  const bool is_lone = region_.part != nullptr && region_.part->slot == nullptr &&
                       region_.prefix.find('/') == std::string::npos && !is_named_;
  return own == owner || own == Owner::unknown ||
         (is_lone && own == Owner::text && owner == Owner::clip_g);
}

std::vector<const Site*> RegionIndex::find(const Patch& patch, const Shift& shift) const {
  if (!flattened(patch.module).starts_with(flattened(shift.dropped))) return {};
  const std::string module = shift.added + patch.module.substr(shift.dropped.size());
  std::vector<const Site*> found = find_as(patch, module);
  for (const auto& [running, saved] : saved_names) {
    const std::size_t at = module.find(running);
    if (!found.empty() || at == std::string::npos || (at > 0 && running.front() != '.')) continue;
    found = find_as(patch, std::string(module).replace(at, running.size(), saved));
  }
  if (!found.empty() || region_.map == nullptr || shift != Shift()) return found;
  const auto usual = first_original_name(*region_.part->family, *region_.map, patch);
  return usual ? find_as(patch, *usual) : found;
}

std::vector<const Site*> RegionIndex::find_as(const Patch& patch, const std::string& module) const {
  // Trainers mix dots and underscores freely, so the exact spelling only decides between layers.
  std::vector<const Site*> alike;
  for (const std::string_view ending : endings_of(patch)) {
    const std::string name = module + std::string(ending);
    const auto [first, last] = sites_.equal_range(flattened(name));
    const bool is_first_match = alike.empty();
    std::vector<const Site*> exact;
    for (auto each = first; each != last; ++each) {
      const Site& site = each->second;
      // OpenCLIP's in_proj_weight is the one name that ends in an underscore and not a dot.
      if (site.name == name || site.name.starts_with(module + "_")) exact.push_back(&site);
      if (is_first_match) alike.push_back(&site);
    }
    if (!patch.is_flat && !exact.empty()) return exact;
  }
  return alike;
}

std::set<Shift> RegionIndex::shifts_for(std::span<const Patch* const> patches) const {
  std::set<Shift> shifts{{}};
  // If some names match as they are, the rest are simply missing, so only usual wrappers are tried.
  const auto is_found = [&](const Patch* patch) { return !find(*patch, {}).empty(); };
  if (std::ranges::all_of(patches, is_found)) return shifts;
  const bool is_unknown = region_.part == nullptr && std::ranges::none_of(patches, is_found);
  static const Pattern usual_wrapper(R"(^(model|transformer|unet)\.$)");
  for (const Patch* patch : {patches.front(), patches[patches.size() / 2], patches.back()}) {
    const std::size_t end = patch->module.find(patch->is_flat ? '_' : '.');
    const std::string first = patch->module.substr(0, end);
    static const Pattern names_a_part("vis|text|audio|language|coder");
    const bool may_wrap = is_unknown && !is_whole_ && !names_a_part.found_in(first);
    if (end != std::string::npos && (may_wrap || usual_wrapper.found_in(first + "."))) {
      shifts.insert({first + ".", ""});
    }
    const std::string ending = "_" + flattened(patch->module) + "_weight";
    for (const auto& [flat, site] : sites_) {
      if (!flat.ends_with(ending)) continue;
      const std::string prefix = site.name.substr(0, flat.size() - ending.size() + 1);
      // In a known family, any other prefix is a block that happens to have a layer of this name.
      const bool is_wrapper =
          is_unknown || usual_wrapper.found_in(prefix) ||
          (region_.part != nullptr && prefix == region_.part->family->optional_prefix);
      if (prefix.ends_with('.') && is_wrapper) shifts.insert({"", prefix});
    }
  }
  // Each shift is tried with every patch, so their product is limited.
  constexpr std::size_t most_trials = 1'000'000;
  if (shifts.size() > 8 && shifts.size() * patches.size() > most_trials) {
    fail<UsageError>("its names fit under {} of the base; pick one with --root",
                     counted(shifts.size() - 1, "module"));
  }
  return shifts;
}

std::vector<std::unique_ptr<RegionIndex>> index_regions(const Model& base,
                                                        const std::vector<Part>& parts) {
  std::vector<std::unique_ptr<RegionIndex>> indices;
  const auto add = [&](Region region, const std::vector<std::string>& names, bool is_whole) {
    if (names.empty()) return;
    indices.push_back(std::make_unique<RegionIndex>(std::move(region), base, names, is_whole));
  };
  std::vector<std::string> all;
  std::map<const Part*, std::vector<std::string>> by_part;
  for (const NamedTensor& entry : base.tensors()) {
    all.push_back(entry.name);
    // Adapters count an inner model as part of its denoiser, under its component's name.
    const Part* part = weightcast::owner_of(entry.name, parts);
    const bool is_inner = part != nullptr && part->slot != nullptr && part->slot->is_inner;
    by_part[is_inner ? &parts.front() : part].push_back(entry.name);
  }
  for (const Part& part : parts) add({part.component, part.prefix, &part}, by_part[&part], false);
  const std::vector<std::string>& strays = by_part[nullptr];
  for (const Component& component : base.components) {
    const std::string prefix = component.name + "/";
    std::vector<std::string> names = strays;
    std::erase_if(names, [&](const std::string& name) { return !name.starts_with(prefix); });
    add({component.name, prefix}, names, false);
  }
  if (base.components.empty()) add({base.origin.component, ""}, strays, false);
  if (!parts.empty()) add({}, all, true);
  return indices;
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

}  // namespace weightcast::adapters
