#include "diffusion/decoder.h"

#include <algorithm>
#include <cmath>

#include "core/text/text.h"

namespace weightcast::diffusion {
namespace {

/// Makes RGB bytes from three planes of values between -1 and 1.
Picture picture_of(const float* planes, std::size_t height, std::size_t width) {
  const std::size_t area = height * width;
  Picture picture{width, height, std::vector<std::uint8_t>(3 * area)};
  for (std::size_t i = 0; i < 3 * area; ++i) {
    const float value = std::clamp(planes[i % 3 * area + i / 3] * 0.5F + 0.5F, 0.0F, 1.0F);
    picture.pixels[i] = static_cast<std::uint8_t>(std::nearbyint(value * 255));
  }
  return picture;
}

}  // namespace

Decoder::Decoder(const Model& pipeline, const PipelineOptions& options)
    : part(pipeline, "vae_decoder", options),
      scaling_factor_(part.config().get("scaling_factor", 0.18215F)) {
  // The VAE's activations overflow F16, unless the export says how to scale them down.
  if (!part.graph().activations_scale_factor) part.keep_in_f32();
  const Config config = part.config();
  const std::size_t levels = config.get("block_out_channels", std::vector<int>(4)).size();
  if (levels < 1 || levels > 8) config.refuse("block_out_channels", "is not that of a VAE");
  scale_ = std::size_t{1} << (levels - 1);
  if (!(scaling_factor_ > 0)) config.refuse("scaling_factor", "is not above zero");
  if (!config["latents_mean"].is_null() && !config["latents_std"].is_null()) {
    means_ = config.get("latents_mean", means_);
    deviations_ = config.get("latents_std", deviations_);
  }
}

std::vector<Picture> Decoder::decode(Batch latents, const Context& context) {
  const std::size_t channels = latents.shape[1];
  latents.values /= scaling_factor_;
  if (!means_.empty()) {
    if (means_.size() != channels || deviations_.size() != channels) {
      part.config().refuse("latents_mean", "and latents_std need a number for each channel");
    }
    for (std::size_t i = 0; i < latents.values.size(); ++i) {
      const std::size_t channel = i / (latents.row_size() / channels) % channels;
      latents.values[i] = latents.values[i] * deviations_[channel] + means_[channel];
    }
  }
  const Shape expected{latents.rows(), 3, latents.shape[2] * scale_, latents.shape[3] * scale_};
  const std::vector<Batch> decoded =
      part.run_rows({{"latent_sample", latents}}, {part.graph().outputs.at(0).name}, context);
  const Batch& planes = decoded.front();
  if (planes.shape != expected) {
    fail<FormatError>("the vae_decoder gave {}, and its config implies {}",
                      shape_text(planes.shape), shape_text(expected));
  }
  std::vector<Picture> pictures;
  for (std::size_t row = 0; row < planes.rows(); ++row) {
    pictures.push_back(
        picture_of(&planes.values[row * planes.row_size()], expected[2], expected[3]));
  }
  return pictures;
}

}  // namespace weightcast::diffusion
