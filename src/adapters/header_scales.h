#pragma once

// Reads an adapter's scale from its file's metadata. PEFT's configs are left to peft_config.h.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "adapters/keys.h"

namespace weightcast::adapters {

/// The metadata key that records why the scale of a file is not known.
inline constexpr std::string_view unknown_scale_key = "weightcast.unknown_scale";

/// A module's scale. It has no value if the files say nothing, or if `doubt` is set.
struct Scale {
  std::optional<double> value{};
  std::string doubt{};
};

class HeaderScales {
 public:
  explicit HeaderScales(const Metadata& metadata);

  /// The scale for an alpha as it was passed to the trainer.
  double of_alpha(double alpha, std::uint64_t rank) const;

  /// The scale for an alpha tensor in the file. LoKr with both factors whole has the rank 0.
  double of_stored_alpha(double alpha, std::uint64_t rank) const;

  /// The scale of a module in a file that has no alpha tensors.
  Scale of_module(const ModuleName& address, std::uint64_t rank) const;

 private:
  /// What kohya's trainers were given, for linear layers or for convolutions.
  struct ScaleSetting {
    std::optional<double> rank;
    std::optional<double> alpha;
  };

  double of_whole_factors(double alpha) const;
  Scale by_kohyas_settings(const ModuleName& address, std::uint64_t rank) const;

  const Metadata& metadata_;
  std::vector<ScaleSetting> settings_;
  /// kohya's name for the code that trained it.
  std::string trainer_;
  bool is_stabilized_ = false;
};

/// Removes the keys that state a scale, which would be wrong for rewritten factors.
void forget_scales(Metadata& metadata);

}  // namespace weightcast::adapters
