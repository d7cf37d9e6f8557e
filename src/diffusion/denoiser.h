#pragma once

// Turns noise into latents by running the UNet at each timestep of a scheduler.

#include <cstddef>
#include <functional>
#include <string>

#include "diffusion/schedulers/scheduler.h"
#include "diffusion/stage.h"
#include "diffusion/text.h"

namespace weightcast::diffusion {

/// A request with its defaults filled in.
struct Request {
  std::size_t prompts = 0;
  std::size_t images_per_prompt = 0;
  std::size_t width = 0;
  std::size_t height = 0;
  /// The shape of the latents of all the pictures together.
  Shape latent_shape{};
  double guidance = 0;
  /// Whether each picture is denoised twice, with its negative prompt and with its prompt.
  bool is_guided = false;
  std::uint64_t seed = 0;
  ChosenScheduler schedule{};

  std::size_t pictures() const { return prompts * images_per_prompt; }
  std::size_t rows() const { return pictures() * (is_guided ? 2 : 1); }
};

/// The UNet, and the loop around it.
class Denoiser {
 public:
  /// Refuses a UNet that is not for text to image.
  Denoiser(const Model& pipeline, const PipelineOptions& options);

  bool is_xl() const { return part.input("text_embeds") != nullptr; }

  /// A latent-consistency model is told the guidance, and needs no second pass.
  bool takes_guidance() const { return part.input("timestep_cond") != nullptr; }

  /// Explains how a request does not fit a graph that was exported with static shapes.
  void require_fit(const Request& request) const;

  /// `text` has a row for each of the request's rows, those of negative prompts first.
  Batch denoise(const Request& request, const Conditioning& text,
                const std::function<void(std::size_t, std::size_t)>& on_step,
                const Context& context);

  Stage part;

 private:
  Feed constant_inputs(const Request& request, const Conditioning& text) const;
  Batch timestep_input(double timestep, std::size_t rows) const;
  void allow_for_fractions(const ChosenScheduler& schedule, const Context& context);
  void explaining_size(const Request& request, const std::function<void()>& work) const;
  Batch predict(const Request& request, const Feed& feed, const Context& context);
};

}  // namespace weightcast::diffusion
