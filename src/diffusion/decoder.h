#pragma once

// Turns latents into pictures with the VAE's decoder.

#include <cstddef>
#include <vector>

#include "diffusion/stage.h"

namespace weightcast::diffusion {

/// The VAE's second half. The oldest exports have no config for it, and are all of SD 1 or 2.
class Decoder {
 public:
  Decoder(const Model& pipeline, const PipelineOptions& options);

  /// Pixels along the side of one latent.
  std::size_t scale() const { return scale_; }

  std::vector<Picture> decode(Batch latents, const Context& context);

  Stage part;

 private:
  std::size_t scale_ = 8;
  float scaling_factor_;
  /// The mean and deviation of each latent channel. Most VAEs have none.
  std::vector<float> means_;
  std::vector<float> deviations_;
};

}  // namespace weightcast::diffusion
