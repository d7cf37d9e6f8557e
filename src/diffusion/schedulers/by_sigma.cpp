// The schedulers that walk over ratios of noise to signal: Euler's and DPM-Solver++.

#include <cmath>

#include "diffusion/schedulers/kinds.h"
#include "diffusion/schedulers/training.h"

namespace weightcast::diffusion {
namespace {

class BySigma : public Scheduler {
 protected:
  explicit BySigma(const Config& config)
      : training_(config, true),
        is_karras_(config.get("use_karras_sigmas", false)),
        last_sigma_(config["final_sigmas_type"] == "sigma_min" ? training_.sigma_at(0) : 0) {}

  /// Sets the sigmas from the timesteps or, for Karras's, both from the range to cover.
  void lay_out(double highest_timestep, double lowest_timestep) {
    if (is_karras_) {
      sigmas_ = karras_sigmas(training_.sigma_at(highest_timestep),
                              training_.sigma_at(lowest_timestep), timesteps.size());
      timesteps.clear();
      for (const double sigma : sigmas_) timesteps.push_back(training_.timestep_at(sigma));
    } else {
      for (const double timestep : timesteps) sigmas_.push_back(training_.sigma_at(timestep));
    }
    sigmas_.push_back(last_sigma_);
  }

  Training training_;
  std::vector<double> sigmas_;

 private:
  bool is_karras_;
  double last_sigma_;
};

/// Euler's method, in which the sample is the picture plus sigma times unit noise.
class Euler final : public BySigma {
 public:
  Euler(const Config& config, std::size_t steps, bool is_ancestral)
      : BySigma(config), is_ancestral_(is_ancestral) {
    timesteps = training_.spaced(steps);
    lay_out(timesteps.front(), timesteps.back());
  }

  float first_scale() const override {
    return static_cast<float>(training_.spacing == "leading" ? std::hypot(sigmas_[0], 1)
                                                             : sigmas_[0]);
  }

  float input_scale(std::size_t step) const override {
    return static_cast<float>(Level::of_sigma(sigmas_[step]).signal);
  }

  void advance(std::size_t step, const Floats& output, Floats& sample, Noise& noise) override {
    const double from = sigmas_[step];
    const double to = sigmas_[step + 1];
    const Floats slope = training_.noise(Level::of_sigma(from), sample * input_scale(step), output);
    // The ancestral kind goes further down, and makes up the difference with new noise.
    const double down = is_ancestral_ ? to * to / from : to;
    sample = mix(1, sample, down - from, slope);
    if (is_ancestral_) {
      sample = mix(1, sample, std::sqrt(to * to - down * down), noise.draw(sample.size()));
    }
  }

 private:
  bool is_ancestral_;
};

class Dpm final : public BySigma {
 public:
  Dpm(const Config& config, std::size_t steps)
      : BySigma(config), is_second_order_(config.get("solver_order", 2) == 2) {
    // "leading" and "linspace" end at timestep 0, which the last sigma stands for. So one more
    // timestep is spaced out, and then dropped.
    timesteps = rounded(training_.spaced(steps + (training_.spacing == "trailing" ? 0 : 1)));
    timesteps.resize(steps);
    lay_out(static_cast<double>(training_.size() - 1), 0);
    if (config["beta_schedule"] != "squaredcos_cap_v2") timesteps = rounded(timesteps);
    for (double& timestep : timesteps) timestep = std::floor(timestep);
    constexpr std::size_t few_steps = 15;
    ends_in_first_order_ = sigmas_.back() == 0 || config.get("euler_at_final", false) ||
                           (config.get("lower_order_final", true) && steps < few_steps);
  }

  void advance(std::size_t step, const Floats& output, Floats& sample, Noise& /*noise*/) override {
    const Level from = Level::of_sigma(sigmas_[step]);
    const Level to = Level::of_sigma(sigmas_[step + 1]);
    const double shrink = sigmas_[step + 1] / sigmas_[step];
    Floats picture = training_.picture(from, sample, output);
    Floats aim = picture;
    if (is_second_order_ && step > 0 && !(step + 1 == timesteps.size() && ends_in_first_order_)) {
      const double lead = std::log(shrink) / std::log(sigmas_[step] / sigmas_[step - 1]) / 2;
      aim = mix(1 + lead, picture, -lead, previous_);
    }
    sample = mix(to.noise / from.noise, sample, to.signal * (1 - shrink), aim);
    previous_ = std::move(picture);
  }

 private:
  bool is_second_order_;
  bool ends_in_first_order_ = true;
  Floats previous_;
};

}  // namespace

std::unique_ptr<Scheduler> make_euler(const Config& config, std::size_t steps) {
  return std::make_unique<Euler>(config, steps, false);
}

std::unique_ptr<Scheduler> make_euler_ancestral(const Config& config, std::size_t steps) {
  return std::make_unique<Euler>(config, steps, true);
}

std::unique_ptr<Scheduler> make_dpm(const Config& config, std::size_t steps) {
  return std::make_unique<Dpm>(config, steps);
}

}  // namespace weightcast::diffusion
