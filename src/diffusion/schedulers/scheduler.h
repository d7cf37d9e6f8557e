#pragma once

// The interface of the schedulers, and the choice of one by name or by config.

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "diffusion/config.h"
#include "diffusion/noise.h"

namespace weightcast::diffusion {

/// One walk from noise to a picture, with the results of diffusers' scheduler of the same name.
class Scheduler {
 public:
  virtual ~Scheduler() = default;

  /// The factors for the initial noise, and for the sample before the denoiser sees it.
  virtual float first_scale() const { return 1; }
  virtual float input_scale(std::size_t /*step*/) const { return 1; }

  /// Moves the sample on, given the denoiser's output. Steps are taken in order.
  virtual void advance(std::size_t step, const Floats& output, Floats& sample, Noise& noise) = 0;

  /// One timestep for each call of the denoiser. PNDM makes more calls than it has steps.
  std::vector<double> timesteps;
};

struct ChosenScheduler {
  std::string name;
  std::size_t steps;
  std::unique_ptr<Scheduler> scheduler;
};

/// The scheduler of that name, or else the config's own, with the config's settings.
ChosenScheduler make_scheduler(Config config, std::string_view name,
                               std::optional<std::size_t> wanted_steps);

}  // namespace weightcast::diffusion
