#pragma once

// Turns a picture into the input of the safety checker.

#include <array>
#include <cstddef>

#include "diffusion/batch.h"
#include "diffusion/config.h"
#include "weightcast/generate.h"

namespace weightcast::diffusion {

/// Prepares a picture for CLIP as transformers does: resized, cropped to a square, and normalized.
class FeatureExtractor {
 public:
  explicit FeatureExtractor(const Config& config);

  Batch features_of(const Picture& picture) const;

 private:
  std::size_t shortest_side_;
  std::size_t crop_;
  std::array<float, 3> means_;
  std::array<float, 3> deviations_;
};

}  // namespace weightcast::diffusion
