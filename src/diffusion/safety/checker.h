#pragma once

// Decides whether a generated picture must be blacked out.

#include <memory>
#include <optional>

#include "diffusion/safety/features.h"
#include "diffusion/stage.h"

namespace weightcast::diffusion {

/// Stable Diffusion's safety checker. diffusers' own script exported it as a graph, and
/// optimum-intel keeps its PyTorch weights.
class SafetyChecker {
 public:
  /// Null if the export has none.
  static std::unique_ptr<SafetyChecker> of(const Model& pipeline, const PipelineOptions& options,
                                           const Context& context);

  bool flags(const Picture& picture, const Context& context);

  /// Directions in CLIP's space, and how close a picture may come to each.
  struct Concepts {
    Batch directions;
    Batch limits;
  };

  Stage part;
  FeatureExtractor extractor;
  /// Present where the graph stops at the picture's embedding.
  std::optional<Concepts> special_care{};
  std::optional<Concepts> forbidden{};
};

}  // namespace weightcast::diffusion
