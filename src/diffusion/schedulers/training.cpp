#include "diffusion/schedulers/training.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace weightcast::diffusion {
namespace {

double square(double value) { return value * value; }

double share(std::size_t index, std::size_t count) {
  return count > 1 ? static_cast<double>(index) / static_cast<double>(count - 1) : 0;
}

/// The variance that each timestep adds.
std::vector<double> betas_of(const Config& config) {
  const std::size_t count = config.count("num_train_timesteps", 1000);
  if (count < 2) config.refuse("num_train_timesteps", "is too few");
  std::vector<double> betas = config.get("trained_betas", std::vector<double>{});
  if (!betas.empty()) {
    if (betas.size() != count) config.refuse("trained_betas", "has not one for each timestep");
    return betas;
  }
  const auto schedule = config.get<std::string>("beta_schedule", "linear");
  const double first = config.get("beta_start", 0.0001);
  const double last = config.get("beta_end", 0.02);
  const auto cosine = [&](std::size_t i) {
    return square(std::cos((share(i, count + 1) + 0.008) / 1.008 * std::numbers::pi / 2));
  };
  for (std::size_t i = 0; i < count; ++i) {
    if (schedule == "linear") {
      betas.push_back(std::lerp(first, last, share(i, count)));
    } else if (schedule == "scaled_linear") {
      betas.push_back(square(std::lerp(std::sqrt(first), std::sqrt(last), share(i, count))));
    } else if (schedule == "squaredcos_cap_v2") {
      betas.push_back(std::min(1 - cosine(i + 1) / cosine(i), 0.999));
    } else {
      config.refuse("beta_schedule", "is not supported");
    }
  }
  return betas;
}

std::vector<Level> levels_of(const Config& config, bool some_signal) {
  std::vector<double> signals;
  double kept = 1;
  for (const double beta : betas_of(config)) {
    if (!(beta > 0 && beta < 1)) fail<FormatError>("{}: a beta is {}", config.label(), beta);
    kept *= 1 - beta;
    signals.push_back(std::sqrt(kept));
  }
  if (config.get("rescale_betas_zero_snr", false)) {
    const auto [first, last] = std::pair(signals.front(), signals.back());
    for (double& signal : signals) signal = (signal - last) * first / (first - last);
    if (some_signal) signals.back() = 0x1p-12;
  }
  std::vector<Level> levels;
  for (const double signal : signals) levels.push_back({signal, std::sqrt(1 - square(signal))});
  return levels;
}

}  // namespace

Level Level::of_sigma(double sigma) {
  const double signal = 1 / std::hypot(sigma, 1);
  return {signal, sigma * signal};
}

Training::Training(const Config& config, bool some_signal)
    : spacing(config.get<std::string>("timestep_spacing", "leading")),
      levels_(levels_of(config, some_signal)),
      last_(config.get("set_alpha_to_one", false) ? Level{1, 0} : levels_.front()),
      predicts_v_(config["prediction_type"] == "v_prediction"),
      offset_(config.get("steps_offset", 0)) {}

Level Training::at(double timestep) const {
  return timestep < 0 ? last_ : levels_.at(static_cast<std::size_t>(timestep));
}

double Training::sigma_at(double timestep) const {
  const double inside = std::clamp(timestep, 0.0, static_cast<double>(size() - 1));
  const double below = std::floor(inside);
  return std::lerp(at(below).sigma(), at(std::ceil(inside)).sigma(), inside - below);
}

double Training::timestep_at(double sigma) const {
  const auto above =
      std::ranges::upper_bound(levels_.begin() + 1, levels_.end() - 1, sigma, {}, &Level::sigma);
  const double low = (above - 1)->sigma();
  const double part = std::log(sigma / low) / std::log(above->sigma() / low);
  return static_cast<double>(above - 1 - levels_.begin()) + std::clamp(part, 0.0, 1.0);
}

Floats Training::picture(Level level, const Floats& sample, const Floats& output) const {
  if (predicts_v_) return mix(level.signal, sample, -level.noise, output);
  return mix(1 / level.signal, sample, -level.sigma(), output);
}

Floats Training::noise(Level level, const Floats& sample, const Floats& output) const {
  return predicts_v_ ? mix(level.noise, sample, level.signal, output) : output;
}

// The order of operations is NumPy's, since it decides which way a half is rounded.
std::vector<double> Training::spaced(std::size_t steps) const {
  const auto [total, count] = std::pair(static_cast<double>(size()), static_cast<double>(steps));
  std::vector<double> timesteps;
  for (std::size_t step = 0; step < steps; ++step) {
    const auto done = static_cast<double>(step);
    const double left = count - 1 - done;
    if (spacing == "leading") {
      timesteps.push_back(left * std::floor(total / count) + offset_);
    } else if (spacing == "trailing") {
      timesteps.push_back(std::nearbyint(total + done * ((total - total / count) - total)) - 1);
    } else if (steps == 1) {
      timesteps.push_back(0);
    } else {
      timesteps.push_back(step == 0 ? total - 1 : left * ((total - 1) / (count - 1)));
    }
  }
  return timesteps;
}

std::vector<double> rounded(std::vector<double> values) {
  for (double& value : values) value = std::nearbyint(value);
  return values;
}

std::vector<double> karras_sigmas(double highest, double lowest, std::size_t steps) {
  constexpr double rho = 7;
  std::vector<double> sigmas;
  for (std::size_t i = 0; i < steps; ++i) {
    sigmas.push_back(std::pow(
        std::lerp(std::pow(highest, 1 / rho), std::pow(lowest, 1 / rho), share(i, steps)), rho));
  }
  return sigmas;
}

Floats mix(double a, const Floats& x, double b, const Floats& y) {
  return static_cast<float>(a) * x + static_cast<float>(b) * y;
}

}  // namespace weightcast::diffusion
