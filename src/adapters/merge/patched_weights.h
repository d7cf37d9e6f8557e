#pragma once

// Applies located patches to the tensors of a base, lazily, in whichever naming each patch has.

#include <memory>
#include <string>

#include "adapters/factors.h"
#include "adapters/merge/locate.h"

namespace weightcast::adapters {

/// The base's tensors with the patches added so far. The base must outlive this object.
class PatchedWeights {
 public:
  explicit PatchedWeights(const Model& base) : base_(base) {}

  /// The location must have a site.
  void add(Patch patch, const Location& location, double strength);

  /// Gives the tensor `to` the current values of `from`.
  void share(const std::string& from, const std::string& to) { put(to, get(from)); }

  const Changes& changes() const { return values_; }

  /// The patched model. Tensors that share their new values come out tied.
  Model model() const;

 private:
  void add_to_piece(const Patch& patch, const Site& site, const Correspondence& names,
                    double strength);
  void add_to_fused(const Patch& patch, const Site& site, const Correspondence& names,
                    double strength);
  Tensor changed(Tensor weight, Patch patch, double strength) const;
  Tensor get(const std::string& name) const;
  void put(const std::string& name, const Tensor& values) {
    values_.insert_or_assign(name, values);
  }

  const Model& base_;
  Changes values_;
  std::shared_ptr<FactorCache> cache_ = std::make_shared<FactorCache>();
};

}  // namespace weightcast::adapters
