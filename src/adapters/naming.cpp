#include "adapters/naming.h"

#include <algorithm>

#include "adapters/fused.h"
#include "adapters/patterns.h"
#include "core/fail.h"
#include "core/text.h"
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

}  // namespace

Namer::Namer(std::span<const Adapter> adapters, const Model* base, const Context& context)
    : base_(base), context_(context) {
  if (base != nullptr) {
    locator_ = std::make_unique<Locator>(*base, context);
    return;
  }
  std::map<Owner, std::vector<const Patch*>> groups;
  for (const Adapter& adapter : adapters) {
    for (const Patch& patch : adapter.patches) groups[patch.owner].push_back(&patch);
  }
  if (const auto unowned = groups.find(Owner::unknown); unowned != groups.end()) {
    const Family* text = family_of(unowned->second, Purpose::text, context);
    if (family_of(unowned->second, Purpose::denoiser, context) != nullptr ||
        (text == nullptr && groups.contains(Owner::denoiser))) {
      usual_owner_ = Owner::denoiser;
    } else if (text != nullptr) {
      usual_owner_ = text->name.ends_with("t5") ? Owner::t5 : Owner::text;
    }
    const std::vector<const Patch*> patches = std::move(groups.extract(unowned).mapped());
    groups[usual_owner_].insert(groups[usual_owner_].end(), patches.begin(), patches.end());
  }
  for (const auto& [owner, patches] : groups) {
    const Family* family =
        family_of(patches, is_text(owner) ? Purpose::text : Purpose::denoiser, context);
    // Only SDXL has both a UNet and a second text encoder.
    if (family != nullptr && family->name == "sd1" && groups.contains(Owner::clip_g)) {
      family = find_family("sdxl", context);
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

const Family* Namer::main_family() const {
  return known_.empty() ? nullptr : known_.begin()->second.family;
}

void Namer::settle(std::vector<Patch>& patches, std::vector<Skipped>& unmatched) {
  if (base_ != nullptr) {
    settle_by_base(patches, unmatched);
  } else {
    settle_by_patterns(patches);
  }
  for (Patch& patch : patches) {
    patch.is_embedding |= !patch.is_flat && !patch.is_bias && is_table(patch.module);
  }
}

void Namer::settle_by_base(std::vector<Patch>& patches, std::vector<Skipped>& unmatched) {
  const std::vector<Location> locations = locator_->locate(patches);
  std::vector<Patch> settled;
  for (std::size_t i = 0; i < patches.size(); ++i) {
    Patch& patch = patches[i];
    const Site* site = locations[i].site;
    if (site == nullptr) {
      // A base need not have every component, so long as patterns do for the others.
      locations[i].lacks_owner ? settled.push_back(patch)
                               : unmatched.push_back({patch.label, locations[i].reason});
      continue;
    }
    const Region& region = *site->region;
    if (patch.owner == Owner::unknown) patch.owner = owner_of(region);
    if (patch.is_flat || region.part != nullptr) patch.module = module_of(site->name);
    patch.is_flat = false;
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
  for (const Patch& patch : patches) {
    if (known_.contains(patch.owner) || !is_text(patch.owner)) continue;
    const Patch* one = &patch;
    if (const Family* family = family_of({&one, 1}, Purpose::text, context_)) {
      known_[patch.owner] = {family, usual_maps_.emplace_back(usual_map(*family)).get()};
    }
  }
  settle_by_patterns(patches);
}

void Namer::settle_by_patterns(std::vector<Patch>& patches) const {
  std::map<std::pair<Owner, Side>, std::size_t> votes;
  std::vector<std::map<Side, std::string>> readings(patches.size());
  for (std::size_t i = 0; i < patches.size(); ++i) {
    Patch& patch = patches[i];
    if (patch.owner == Owner::unknown) patch.owner = usual_owner_;
    const auto known = known_.find(patch.owner);
    if (patch.has_its_axes || known == known_.end()) continue;
    for (const Side side : {Side::native, Side::hub}) {
      if (const auto module = module_in(*known->second.family, *known->second.map, side, patch)) {
        readings[i][side] = *module;
        ++votes[{patch.owner, side}];
      }
    }
  }
  for (std::size_t i = 0; i < patches.size(); ++i) {
    if (readings[i].empty()) continue;
    Patch& patch = patches[i];
    const bool is_native = votes[{patch.owner, Side::native}] > votes[{patch.owner, Side::hub}];
    patch.side = readings[i].size() == 1 ? readings[i].begin()->first
                 : is_native             ? Side::native
                                         : Side::hub;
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
  if (known == known_.end() || known->second.family->naming(side) == nullptr) return patches;
  return translated(std::move(patches), *known->second.map, side,
                    [&](const std::string& tensor) { return rows_in_base(owner, tensor); });
}

bool Namer::lacks_optional_prefix(Owner owner) const {
  const auto known = known_.find(owner);
  const Part* part = known != known_.end() ? known->second.part : nullptr;
  return part != nullptr && part->side() == Side::hub &&
         base_->find(part->prefix + part->naming->anchor) == nullptr;
}

}  // namespace weightcast::adapters
