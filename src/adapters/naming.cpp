#include "adapters/naming.h"

#include <algorithm>

#include "adapters/fused.h"
#include "adapters/patterns.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "families/roles.h"

namespace weightcast::adapters {
namespace {

/// Gives the factors the weight's axes, so that a convolution is written as one.
Change shaped_like(const Change& change, Shape weight) {
  const auto shaped = [&](const Product& product) {
    weight.front() = product.rank();
    return Product{product.up, product.down.reshaped(weight)};
  };
  if (weight.size() < 2 || columns_of(shape_of(change)) != columns_of(weight)) return change;
  if (const auto* product = std::get_if<Product>(&change)) return shaped(*product);
  if (const auto* both = std::get_if<Hadamard>(&change)) {
    return Hadamard{shaped(both->first), shaped(both->second)};
  }
  const auto* kronecker = std::get_if<Kronecker>(&change);
  const std::uint64_t across = kronecker != nullptr ? shape_of(as_change(kronecker->left))[1] : 0;
  if (across == 0 || weight[1] % across != 0) return change;
  weight[1] /= across;
  if (const auto* right = std::get_if<Product>(&kronecker->right)) {
    return Kronecker{kronecker->left, shaped(*right)};
  }
  const Tensor& right = std::get<Dense>(kronecker->right).values;
  weight.front() = right.shape().front();
  return Kronecker{kronecker->left, Dense{right.reshaped(weight)}};
}

bool is_table(std::string_view module) {
  const Role role = role_of_layer(module);
  return role == Role::token_embedding || role == Role::position_table;
}

/// The layers of diffusers' attention and feed-forward classes, which its denoisers share.
bool is_named_as_in_diffusers(const std::string& name) {
  static const Pattern layer(R"(_(to_[qkv]|net_(0_proj|2))(_weight)?$)");
  static const Pattern of_an_autoencoder("^(en|de)coder");
  return layer.found_in(flattened(name)) && !of_an_autoencoder.found_in(name);
}

/// Parts of pipelines that are neither their denoiser nor a text encoder, and have adapters too.
bool is_for_side_component(const Patch& patch) {
  static const Pattern component(R"(^(connectors|transformer_ref|vae)\.)");
  return component.found_in(patch.module);
}

/// The length of what single files put before the names of a denoiser.
std::size_t denoiser_prefix_size(std::string_view name) {
  static const Pattern prefix(R"(^((?:model\.)?diffusion_model\.))");
  const auto found = prefix.groups_in(name);
  return found ? found->front().size() : 0;
}

Side naming_of_unknown(const Model& base) {
  const auto any_name = [&](const auto& holds) {
    return std::ranges::any_of(base.tensors(), holds, &NamedTensor::name);
  };
  if (any_name([](const std::string& name) { return denoiser_prefix_size(name) > 0; })) {
    return Side::native;
  }
  const bool has_its_config = json_or_null(base.config.value_or("")).contains("_class_name");
  return has_its_config || !base.components.empty() || any_name(is_named_as_in_diffusers)
             ? Side::huggingface
             : Side::native;
}

std::vector<const Patch*> pointers_to(std::span<const Patch> patches) {
  std::vector<const Patch*> pointers;
  for (const Patch& patch : patches) pointers.push_back(&patch);
  return pointers;
}

}  // namespace

Namer::Namer(std::span<const Adapter> adapters, const Model* base, const Context& context,
             const Namer* earlier)
    : base_(base), earlier_(earlier), context_(context) {
  if (base != nullptr) {
    locator_ = std::make_unique<Locator>(*base, context);
    naming_of_base_ = naming_of_unknown(*base);
    return;
  }
  std::vector<const Patch*> all;
  for (const Adapter& adapter : adapters) {
    std::ranges::copy(pointers_to(adapter.patches), std::back_inserter(all));
    const Json& library = field_of(field_of(adapter.peft_config, "auto_mapping"), "parent_library");
    if (dump_json(library).find("diffusers.models.transformers") != std::string::npos) {
      usual_owner_ = Owner::denoiser;
    }
  }
  learn_families(all);
}

/// Guesses from the patches' names the family of each owner that no base has identified.
void Namer::learn_families(std::span<const Patch* const> patches) {
  std::map<Owner, std::vector<const Patch*>> groups;
  for (const Patch* patch : patches) {
    if (!is_for_side_component(*patch)) groups[patch->owner].push_back(patch);
  }
  if (auto unowned = groups.extract(Owner::unknown)) {
    const std::vector<const Patch*>& own = unowned.mapped();
    const Family* text = family_of(own, Purpose::text, context_);
    if (family_of(own, Purpose::denoiser, context_) != nullptr ||
        std::ranges::any_of(own, is_named_as_in_diffusers, &Patch::module) ||
        (text == nullptr && groups.contains(Owner::denoiser))) {
      usual_owner_ = Owner::denoiser;
    } else if (text != nullptr) {
      usual_owner_ = text->name.ends_with("t5") ? Owner::t5 : Owner::text;
    }
    groups[usual_owner_].insert(groups[usual_owner_].end(), own.begin(), own.end());
  }
  for (const auto& [owner, own] : groups) {
    if (const auto known = known_.find(owner); known != known_.end()) {
      // A family without a table for whole models also matches its relatives, which its table for
      // adapters may not fit.
      const Family& family = *known->second.family;
      if (family.names.is_null() && rules_out(family, own)) known->second.map = nullptr;
      continue;
    }
    const Family* family = earlier_ != nullptr ? earlier_->family(owner) : nullptr;
    if (family == nullptr) {
      family = family_of(own, is_text(owner) ? Purpose::text : Purpose::denoiser, context_);
    }
    // Only SDXL has both a UNet and a second text encoder.
    if (family != nullptr && family->name == "sd1" && groups.contains(Owner::clip_g)) {
      family = find_family("sdxl", context_);
    }
    if (family != nullptr) {
      known_[owner] = {family, usual_maps_.emplace_back(usual_map(*family)).get()};
    }
  }
}

Namer::~Namer() = default;

const Family* Namer::family(Owner owner) const {
  const auto found = known_.find(owner);
  return found == known_.end() ? nullptr : found->second.family;
}

const Family* Namer::certain_family(Owner owner) const {
  const Family* found = family(owner);
  return found != nullptr && found->adapters.is_vague ? nullptr : found;
}

const Family* Namer::main_family() const {
  return known_.empty() ? nullptr : certain_family(known_.begin()->first);
}

void Namer::settle(std::vector<Patch>& patches, std::vector<Skipped>& unmatched) {
  if (base_ != nullptr) {
    settle_by_base(patches, unmatched);
  } else {
    settle_by_patterns(patches);
  }
  for (Patch& patch : patches) {
    patch.is_embedding |= !patch.is_flat && !patch.is_bias && is_table(patch.module);
    owners_.insert(patch.owner);
  }
}

void Namer::settle_by_base(std::vector<Patch>& patches, std::vector<Skipped>& unmatched) {
  const std::vector<Location> locations = locator_->locate(patches);
  std::vector<Patch> settled;
  for (std::size_t i = 0; i < patches.size(); ++i) {
    Patch& patch = patches[i];
    const Site* site = locations[i].site;
    if (site == nullptr) {
      // A patch for a component that the base lacks is kept, and is named by patterns below.
      locations[i].lacks_owner ? settled.push_back(patch)
                               : unmatched.push_back({patch.label, locations[i].reason});
      continue;
    }
    const Region& region = *site->region;
    if (patch.owner == Owner::unknown) patch.owner = owner_of(region);
    // In a model of no family, the site's name may have a wrapper that the adapter should not get.
    const std::string layer = module_of(site->name);
    if (patch.is_flat || region.part != nullptr || flattened(layer) == flattened(patch.module)) {
      patch.module = layer;
    }
    patch.is_flat = false;
    if (const std::size_t size = denoiser_prefix_size(patch.module)) {
      patch.module.erase(0, size);
      patch.owner = Owner::denoiser;
    }
    if (is_factored(patch.change)) patch.is_turned = locations[i].is_turned;
    if (!patch.is_turned) patch.change = shaped_like(patch.change, site->shape);
    patch.has_its_axes = true;
    patch.is_layer &= site->name.ends_with("weight");
    if (region.part != nullptr) {
      patch.side = site->side;
      known_[patch.owner] = {region.part->family, region.map.get(), region.part};
    }
    settled.push_back(patch);
  }
  if (std::ranges::none_of(settled, &Patch::has_its_axes)) {
    fail<UsageError>("none of its modules fits {}; is it for another model?{}",
                     path_label(base_->origin.path), reasons_text(unmatched));
  }
  patches = std::move(settled);
  learn_families(pointers_to(patches));
  settle_by_patterns(patches);
}

void Namer::settle_by_patterns(std::vector<Patch>& patches) const {
  std::map<std::pair<Owner, Side>, std::size_t> votes;
  std::vector<std::map<Side, std::string>> readings(patches.size());
  for (std::size_t i = 0; i < patches.size(); ++i) {
    Patch& patch = patches[i];
    if (patch.owner == Owner::unknown && !is_for_side_component(patch)) patch.owner = usual_owner_;
    const auto known = known_.find(patch.owner);
    const bool is_settled = patch.side || (patch.has_its_axes && is_text(patch.owner));
    if (is_settled || known == known_.end() || known->second.map == nullptr) continue;
    for (const Side side : {Side::native, Side::huggingface}) {
      if (const auto module = module_in(*known->second.family, *known->second.map, side, patch)) {
        readings[i][side] = *module;
        ++votes[{patch.owner, side}];
      }
    }
  }
  for (std::size_t i = 0; i < patches.size(); ++i) {
    Patch& patch = patches[i];
    const std::size_t native = votes[{patch.owner, Side::native}];
    const std::size_t hub = votes[{patch.owner, Side::huggingface}];
    const Side usual = native > hub ? Side::native : Side::huggingface;
    if (readings[i].empty()) {
      // A layer that the table lacks is assumed to be in the naming of most other layers.
      if (!patch.side && native != hub) patch.side = usual;
      continue;
    }
    patch.side = readings[i].size() == 1 ? readings[i].begin()->first : usual;
    patch.module = readings[i][*patch.side];
    patch.is_flat = false;
  }
}

std::optional<std::uint64_t> Namer::rows_in_base(Owner owner, const std::string& tensor) const {
  const Part* part = known_.at(owner).part;
  const Tensor* found = part != nullptr ? base_->find(part->prefix + tensor) : nullptr;
  return found != nullptr && !found->shape().empty() ? std::optional(found->shape().front())
                                                     : std::nullopt;
}

std::vector<Patch> Namer::in_naming(Side side, Owner owner, std::vector<Patch> patches) const {
  const auto known = known_.find(owner);
  if (known == known_.end() || known->second.map == nullptr) return patches;
  const Family& family = *known->second.family;
  const NameMap& map = *known->second.map;
  if (!family.adapters.names.is_null()) {
    for (Patch& patch : patches) {
      if (patch.side == Side::native) {
        patch.module = first_original_name(family, map, patch).value_or(patch.module);
      }
    }
  }
  return translated(std::move(patches), map, side,
                    [&](const std::string& tensor) { return rows_in_base(owner, tensor); });
}

bool Namer::has_row(const Patch& patch, Side side) const {
  const auto known = known_.find(patch.owner);
  return known != known_.end() && known->second.map != nullptr &&
         module_in(*known->second.family, *known->second.map, side, patch);
}

bool Namer::lacks_optional_prefix(Owner owner) const {
  const auto known = known_.find(owner);
  const Part* part = known != known_.end() ? known->second.part : nullptr;
  return part != nullptr && part->side() == Side::huggingface &&
         base_->find(part->prefix + part->naming->anchor) == nullptr;
}

}  // namespace weightcast::adapters
