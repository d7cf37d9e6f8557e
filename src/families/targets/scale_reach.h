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
  ignored,    ///< The weight belongs to a plain layer.
  lost,       ///< The weight is not in ComfyUI's names, and its renaming leaves the scale behind.
  misshapen,  ///< ComfyUI tells the architecture by the weight's stored width, which packing
              ///< changes.
};

/// Whether ComfyUI's Embedding layers decode the scheme of this name.
bool suits_embeddings(std::string_view encoding);

/// A sentence on the oldest ComfyUI that loads the model's schemes; empty if any version does.
std::string comfyui_version_note(const Recognition& recognition);

/// Tells what ComfyUI does with each weight's scale. The model must outlive this object.
class ScaleReach {
 public:
  ScaleReach(const Model& model, const std::vector<Part>& parts);

  /// `encoding` is the name of the scheme that the weight has or would get.
  ScaleFate of(const NamedTensor& entry, const Trait& trait, std::string_view encoding) const;

 private:
  bool is_built_plainly(const Part& part) const;

  const Model& model_;
  /// Nothing if the file has no denoiser.
  std::optional<std::string_view> denoiser_prefix_;
  /// The fate of the denoiser's scales or, without a denoiser, of those outside any family.
  ScaleFate main_fate_ = ScaleFate::applied;
};

}  // namespace weightcast
