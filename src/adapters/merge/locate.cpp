#include "adapters/merge/locate.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/fail.h"
#include "core/text/text.h"
#include "families/roles.h"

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

}  // namespace

struct Locator::Attempt {
  const RegionIndex* index;
  std::vector<Location> locations;
  std::set<std::string> tensors{};
  std::size_t named = 0;
  std::size_t fitted = 0;

  auto score() const { return std::pair(fitted, named); }
};

Locator::Locator(const Model& base, const Context& context)
    : ties_(base),
      parts_(find_parts(base_, context)),
      has_conv1d_(has_conv1d_layers(base_)),
      indices_(index_regions(base_, parts_)) {}

Location Locator::fit(const Patch& patch, const Site& site) const {
  const Shape change = shape_of(patch.change);
  const Shape& weight = site.shape;
  const Kind kind = info(base_.at(site.tensors.front()).dtype()).kind;
  if (kind != Kind::floating && kind != Kind::quantized) {
    return {.reason = "the base's tensor is not a weight"};
  }
  const bool are_matrices = change.size() == 2 && weight.size() == 2;
  if (!patch.rows.empty()) {
    // A GGUF holds its tokenizer, which cannot grow.
    const bool has_room = are_matrices && (!site.names || std::ranges::max(patch.rows) < weight[0]);
    if (has_room && change[1] == weight[1]) return {&site};
    return {.reason = "its tokens do not fit the base's table"};
  }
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
  // PEFT saves the whole table of a vocabulary that has grown, and factors for that table.
  const bool differs_in_rows =
      change.size() == weight.size() && !change.empty() && columns_of(change) == columns_of(weight);
  if (differs_in_rows && !site.names && ties_.is_per_token(site.tensors.front())) return {&site};
  return {.reason = fmt::format("it is for a weight of {}, and the base's is {}",
                                shape_text(change), shape_text(weight))};
}

std::vector<Locator::Attempt> Locator::attempts(std::span<const Patch* const> patches,
                                                const RegionIndex& index) const {
  std::vector<Attempt> all;
  for (const Shift& shift : index.shifts_for(patches)) {
    // A few names mean different layers in the two namings, so the unambiguous names vote.
    std::vector<std::vector<const Site*>> found;
    std::map<Side, std::size_t> votes;
    for (const Patch* patch : patches) {
      found.push_back(index.find(*patch, shift));
      if (found.back().empty()) found.back() = index.find(*patch, {});
      if (found.back().size() == 1) ++votes[found.back().front()->side];
    }
    const Side own =
        index.region().part != nullptr ? index.region().part->side() : Side::huggingface;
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
  std::set<const RegionIndex*> claimed;
  for (const auto& [owner, group] : groups) {
    std::vector<Attempt> all;
    for (const auto& index : indices_) {
      if (!index->takes(owner) || claimed.contains(index.get())) continue;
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
                                                owner_of(best->index->region()) == owner ||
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

bool may_widen(const Family& family, std::string_view module) {
  return std::ranges::count(family.adapters.widen, module) > 0;
}

}  // namespace weightcast::adapters
