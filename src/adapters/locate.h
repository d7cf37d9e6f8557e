#pragma once

// Finds the tensors of a base model that an adapter's patches are for.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "adapters/adapter.h"
#include "families/name_map.h"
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

struct Location {
  /// Null if the patch has no place.
  const Site* site = nullptr;
  /// Why it has none.
  std::string reason{};
  /// Whether the base keeps the transpose of what the patch changes.
  bool is_turned = false;
  /// Whether the base has no such model at all.
  bool lacks_owner = false;
};

/// Refers to the base.
class Locator {
 public:
  Locator(const Model& base, const Context& context);
  Locator(const Locator&) = delete;
  Locator& operator=(const Locator&) = delete;
  ~Locator();

  /// One for each patch. Throws `UsageError` if they fit two of the base's models equally well.
  std::vector<Location> locate(std::span<const Patch> patches) const;

 private:
  struct Index;
  struct Attempt;
  std::vector<Attempt> attempts(std::span<const Patch* const> patches, const Index& index) const;
  Location fit(const Patch& patch, const Site& site) const;

  const Model& base_;
  std::vector<Part> parts_;
  bool has_conv1d_;
  std::vector<std::unique_ptr<Index>> indices_;
};

/// Which owner a model of the base is.
Owner owner_of(const Region& region);

/// Whether the family lets an adapter give this layer more inputs, as Flux's control LoRAs do.
bool may_widen(const Family& family, std::string_view module);

}  // namespace weightcast::adapters
