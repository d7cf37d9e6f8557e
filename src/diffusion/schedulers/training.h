#pragma once

// The arithmetic that all schedulers share: noise levels, and the spacing of timesteps.

#include <cstddef>
#include <string>
#include <vector>

#include "diffusion/config.h"
#include "diffusion/noise.h"

namespace weightcast::diffusion {

/// A sample at some timestep is `signal` times the picture plus `noise` times unit noise.
struct Level {
  double signal;
  double noise;

  /// From the ratio of noise to signal.
  static Level of_sigma(double sigma);
  double sigma() const { return noise / signal; }
};

/// How the denoiser was trained: the level of each timestep, and what its output means.
class Training {
 public:
  /// Schedulers that divide by the signal ask for `some_signal` at the last timestep.
  Training(const Config& config, bool some_signal);

  std::size_t size() const { return levels_.size(); }

  /// The level at a timestep. A negative timestep gives the level at which denoising ends.
  Level at(double timestep) const;

  /// Convert between timesteps and sigmas by interpolating, logarithmically in `timestep_at`.
  double sigma_at(double timestep) const;
  double timestep_at(double sigma) const;

  /// The picture, and the noise, that the denoiser's output stands for.
  Floats picture(Level level, const Floats& sample, const Floats& output) const;
  Floats noise(Level level, const Floats& sample, const Floats& output) const;

  /// Falling timesteps, by the config's timestep_spacing. Only "linspace" gives fractions.
  std::vector<double> spaced(std::size_t steps) const;

  const std::string spacing;

 private:
  std::vector<Level> levels_;
  Level last_;
  bool predicts_v_;
  double offset_;
};

/// To the nearest whole numbers, with ties to even as in NumPy.
std::vector<double> rounded(std::vector<double> values);

/// The falling noise levels of Karras and others (2022).
std::vector<double> karras_sigmas(double highest, double lowest, std::size_t steps);

/// a x + b y
Floats mix(double a, const Floats& x, double b, const Floats& y);

}  // namespace weightcast::diffusion
