#pragma once

// What a file's metadata says of its scale, apart from a PEFT config.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "adapters/keys.h"

namespace weightcast::adapters {

/// Holds the reason why the scale of a file is not known.
inline constexpr std::string_view unknown_scale_key = "weightcast.unknown_scale";

/// A module's scale. It has no value if the files say nothing, or if `doubt` is set.
struct Scale {
  std::optional<double> value{};
  std::string doubt{};
};

class HeaderScales {
 public:
  explicit HeaderScales(const Metadata& metadata);

  /// For an alpha as the trainer was given it.
  double of_alpha(double alpha, std::uint64_t rank) const;

  /// For an alpha that the file holds as a tensor. LoKr with both factors whole has the rank 0.
  double of_stored_alpha(double alpha, std::uint64_t rank) const;

  /// For a module of a file that has no such tensors.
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

/// Removes what would give other factors a wrong scale.
void forget_scales(Metadata& metadata);

}  // namespace weightcast::adapters
