#pragma once

// The tensors of a base model under every name that an adapter may have for them.

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "adapters/adapter.h"
#include "families/layouts/name_map.h"
#include "families/parts.h"

namespace weightcast::adapters {

/// One model in the base, or the base as a whole.
struct Region {
  std::string component;
  std::string prefix;
  const Part* part = nullptr;
  /// Null without a part.
  std::unique_ptr<NameMap> map{};
};

/// A tensor as an adapter's naming has it, and where the base keeps its rows.
struct Site {
  const Region* region;
  /// Within its model, and in the adapter's naming.
  std::string name;
  Side side;
  Shape shape;
  /// The base's names: several if the adapter has them fused.
  std::vector<std::string> tensors;
  /// Set if the base has the other naming.
  std::optional<Correspondence> names{};
  /// The columns of the layer's weight.
  std::uint64_t columns = 0;
};

/// A wrapper prefix, such as "model.", to drop from the adapter's names or to add to them. A shift
/// never does both, or a text tower's adapter would fit a vision tower.
struct Shift {
  std::string dropped;
  std::string added;

  auto operator<=>(const Shift&) const = default;
};

/// Indexes a region's tensors in both namings. Sites point into the index, so it cannot be copied.
class RegionIndex {
 public:
  /// `names` are the base's names for the region's tensors. `is_whole` marks the extra region that
  /// covers all of a base whose models also have regions of their own.
  RegionIndex(Region region, const Model& base, const std::vector<std::string>& names,
              bool is_whole);
  RegionIndex(const RegionIndex&) = delete;
  RegionIndex& operator=(const RegionIndex&) = delete;

  const Region& region() const { return region_; }

  /// Whether that owner's patches may be for this region.
  bool takes(Owner owner) const;

  /// The sites that have the patch's name, whatever their shapes.
  std::vector<const Site*> find(const Patch& patch, const Shift& shift) const;

  /// The shifts that are worth trying, the empty one among them.
  std::set<Shift> shifts_for(std::span<const Patch* const> patches) const;

 private:
  std::vector<const Site*> find_as(const Patch& patch, const std::string& module) const;
  void add(Site site);
  void add_other_naming(const Model& base, const std::map<std::string, std::string>& stored,
                        const std::string& name);

  Region region_;
  bool is_whole_;
  /// Whether the user or a pipeline gave the region its name.
  bool is_named_;
  /// By their names with underscores for dots.
  std::unordered_multimap<std::string, Site> sites_;
};

/// Makes an index for each of the base's models, for tensors that belong to none, and for the whole
/// base. `parts` must outlive the indices.
std::vector<std::unique_ptr<RegionIndex>> index_regions(const Model& base,
                                                        const std::vector<Part>& parts);

/// Which owner a model of the base is.
Owner owner_of(const Region& region);

}  // namespace weightcast::adapters
