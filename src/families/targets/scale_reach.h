#pragma once

// Where ComfyUI applies the scales of scaled FP8 and its other quantized formats. Anywhere else it
// takes the codes for the weights, and logs no error.

#include <cstdint>
#include <optional>
#include <string_view>

#include "families/targets/target.h"

namespace weightcast {

enum class ScaleFate : std::uint8_t {
  applied,
  ignored,  ///< The weight belongs to a plain layer.
  lost,     ///< The weight is not in ComfyUI's names, and its renaming leaves the scale behind.
};

/// Tells what ComfyUI does with each weight's scale. The model must outlive this object.
class ScaleReach {
 public:
  ScaleReach(const Model& model, const std::vector<Part>& parts);

  ScaleFate of(const NamedTensor& entry, const Trait& trait) const;

 private:
  bool is_built_plainly(const Part& part) const;

  const Model& model_;
  /// Nothing if the file has no denoiser.
  std::optional<std::string_view> denoiser_prefix_;
  /// The fate of the denoiser's scales or, without a denoiser, of those outside any family.
  ScaleFate main_fate_ = ScaleFate::applied;
};

}  // namespace weightcast
