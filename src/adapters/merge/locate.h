#pragma once

// Finds the tensors of a base model that an adapter's patches are for.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "adapters/merge/region_index.h"
#include "adapters/merge/ties.h"

namespace weightcast::adapters {

struct Location {
  /// Null if the patch has no place.
  const Site* site = nullptr;
  /// Why the patch has no place.
  std::string reason{};
  /// Whether the base keeps the transpose of what the patch changes.
  bool is_turned = false;
  /// Whether the base lacks the whole model, such as a text encoder, that the patch is for.
  bool lacks_owner = false;
};

class Locator {
 public:
  Locator(const Model& base, const Context& context);
  Locator(const Locator&) = delete;
  Locator& operator=(const Locator&) = delete;

  /// Sites name the tensors of `ties().model()`, in which each tied layer has its own name.
  const Ties& ties() const { return ties_; }

  /// One for each patch. Throws `UsageError` if they fit two of the base's models equally well.
  std::vector<Location> locate(std::span<const Patch> patches) const;

 private:
  struct Attempt;
  std::vector<Attempt> attempts(std::span<const Patch* const> patches,
                                const RegionIndex& index) const;
  Location fit(const Patch& patch, const Site& site) const;

  Ties ties_;
  const Model& base_ = ties_.model();
  std::vector<Part> parts_;
  bool has_conv1d_;
  std::vector<std::unique_ptr<RegionIndex>> indices_;
};

/// Whether the family lets an adapter give this layer more inputs, as Flux's control LoRAs do.
bool may_widen(const Family& family, std::string_view module);

}  // namespace weightcast::adapters
