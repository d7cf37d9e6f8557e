#pragma once

// Works out which family, owner and layer an adapter's names stand for, with or without its base,
// and renames patches into the family's other naming.

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "adapters/merge/locate.h"

namespace weightcast::adapters {

class Namer {
 public:
  /// `base` may be null. Without it, the adapters' own names and widths tell their families,
  /// unless `earlier` has found them in the adapter that these were translated from.
  Namer(std::span<const Adapter> adapters, const Model* base, const Context& context,
        const Namer* earlier = nullptr);
  Namer(const Namer&) = delete;
  Namer& operator=(const Namer&) = delete;
  ~Namer();

  bool has_base() const { return base_ != nullptr; }

  /// Whether any settled patch is for that owner.
  bool has(Owner owner) const { return owners_.contains(owner); }
  /// Null if unknown.
  const Family* family(Owner owner) const;
  /// Also null if the names fit several families, which share the table of `family`.
  const Family* certain_family(Owner owner) const;

  /// The denoiser's family, or else that of any owner; null if none is known.
  const Family* main_family() const;

  /// Fills in each patch's owner, dotted name and naming where those can be known. With a base, a
  /// patch also gets its weight's shape, or is moved to `unmatched` if it does not fit.
  void settle(std::vector<Patch>& patches, std::vector<Skipped>& unmatched);

  /// Splits, joins and renames one owner's patches. Each weight must have at most one.
  std::vector<Patch> in_naming(Side side, Owner owner, std::vector<Patch> patches) const;

  /// Whether the family's table has the patch's module on that side.
  bool has_row(const Patch& patch, Side side) const;

  /// The naming of a base whose family is not known, from its prefix, config and names.
  Side naming_of_base() const { return naming_of_base_; }

  /// Whether the base has this model without its family's optional prefix.
  bool lacks_optional_prefix(Owner owner) const;

 private:
  struct Known {
    const Family* family = nullptr;
    /// Null if the model is only a relative of the family, which the family's table does not fit.
    const NameMap* map = nullptr;
    const Part* part = nullptr;
  };

  void learn_families(std::span<const Patch* const> patches);
  void settle_by_base(std::vector<Patch>& patches, std::vector<Skipped>& unmatched);
  void settle_by_patterns(std::vector<Patch>& patches) const;
  std::optional<std::uint64_t> rows_in_base(Owner owner, const std::string& tensor) const;

  const Model* base_;
  const Namer* earlier_;
  std::unique_ptr<Locator> locator_;
  std::vector<std::unique_ptr<NameMap>> usual_maps_;
  std::map<Owner, Known> known_;
  std::set<Owner> owners_;
  Side naming_of_base_ = Side::native;
  /// The owner assumed for patches whose keys name none.
  Owner usual_owner_ = Owner::unknown;
  const Context& context_;
};

}  // namespace weightcast::adapters
