// The schedulers that walk over whole timesteps of training: DDIM, PNDM and LCM.

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <limits>

#include "diffusion/schedulers/kinds.h"
#include "diffusion/schedulers/training.h"

namespace weightcast::diffusion {
namespace {

class ByTimestep : public Scheduler {
 protected:
  ByTimestep(const Config& config, std::size_t steps)
      : training_(config, false),
        stride_(std::floor(static_cast<double>(training_.size()) / static_cast<double>(steps))),
        limit_(config.get("clip_sample", false) ? std::abs(config.get("clip_sample_range", 1.0F))
                                                : std::numeric_limits<float>::infinity()) {}

  Floats clipped_picture(Level level, const Floats& sample, const Floats& output) const {
    Floats picture = training_.picture(level, sample, output);
    for (float& value : picture) value = std::clamp(value, -limit_, limit_);
    return picture;
  }

  Training training_;
  double stride_;

 private:
  float limit_;
};

class Ddim final : public ByTimestep {
 public:
  Ddim(const Config& config, std::size_t steps) : ByTimestep(config, steps) {
    timesteps = rounded(training_.spaced(steps));
  }

  void advance(std::size_t step, const Floats& output, Floats& sample, Noise& /*noise*/) override {
    const Level from = training_.at(timesteps[step]);
    const Level to = training_.at(timesteps[step] - stride_);
    sample = mix(to.signal, clipped_picture(from, sample, output), to.noise,
                 training_.noise(from, sample, output));
  }
};

/// Adams and Bashforth's multistep method, started by Heun's method or by Runge and Kutta's.
class Pndm final : public ByTimestep {
 public:
  Pndm(const Config& config, std::size_t steps) : ByTimestep(config, steps) {
    timesteps = rounded(training_.spaced(steps));
    if (config.get("skip_prk_steps", false)) {
      if (steps > 1) timesteps.insert(timesteps.begin() + 1, double{timesteps[1]});
      return;
    }
    if (steps < 4) fail<UsageError>("pndm needs 4 steps unless its config has skip_prk_steps");
    std::vector<double> stages;
    for (std::size_t i = 0; i < 3; ++i) {
      const double middle = timesteps[i + 1] + half_stride();
      stages.insert(stages.end(), {timesteps[i], middle, middle, timesteps[i + 1]});
    }
    stages_ = stages.size();
    stages.insert(stages.end(), timesteps.begin() + 3, timesteps.end());
    timesteps = stages;
  }

  void advance(std::size_t step, const Floats& output, Floats& sample, Noise& /*noise*/) override {
    const double now = timesteps[step];
    if (step < stages_) {
      sample = runge_kutta(step, output, sample);
    } else if (step == 1) {
      sample = moved(start_, now + stride_, now, mix(0.5, output, 0.5, history_.front()));
    } else {
      if (step == 0) start_ = sample;
      history_.push_front(output);
      if (history_.size() > 4) history_.pop_back();
      sample = moved(sample, now, now - stride_, extrapolated());
    }
  }

 private:
  double half_stride() const { return std::floor(stride_ / 2); }

  Floats moved(const Floats& sample, double from_time, double to_time, const Floats& output) const {
    const Level from = training_.at(from_time);
    const Level to = training_.at(to_time);
    return mix(to.signal / from.signal, sample, to.noise - to.signal * from.sigma(),
               training_.noise(from, sample, output));
  }

  Floats extrapolated() const {
    static constexpr std::array<std::array<double, 4>, 4> weights{
        {{1},
         {1.5, -0.5},
         {23. / 12, -16. / 12, 5. / 12},
         {55. / 24, -59. / 24, 37. / 24, -9. / 24}}};
    Floats sum(history_.front().size());
    for (std::size_t i = 0; i < history_.size(); ++i) {
      sum += static_cast<float>(weights[history_.size() - 1][i]) * history_[i];
    }
    return sum;
  }

  Floats runge_kutta(std::size_t step, const Floats& output, const Floats& sample) {
    const std::size_t stage = step % 4;
    if (stage == 0) {
      start_ = sample;
      history_.push_front(output);
      slope_ = Floats(output.size());
    }
    slope_ += output / (stage == 0 || stage == 3 ? 6.0F : 3.0F);
    return moved(start_, timesteps[step - stage],
                 timesteps[step] - (stage % 2 == 0 ? half_stride() : 0),
                 stage == 3 ? slope_ : output);
  }

  std::size_t stages_ = 0;
  std::deque<Floats> history_;  ///< The newest first.
  Floats start_;
  Floats slope_;
};

/// Each step jumps to the picture, and then adds the next timestep's noise afresh.
class Lcm final : public ByTimestep {
 public:
  Lcm(const Config& config, std::size_t steps)
      : ByTimestep(config, steps), scaling_(config.get("timestep_scaling", 10.0)) {
    const std::size_t taught = config.count("original_inference_steps", 50);
    if (taught > training_.size()) config.refuse("original_inference_steps", "is too many");
    if (steps > taught) {
      fail<UsageError>("lcm takes at most its original_inference_steps, {}, and not {} steps",
                       taught, steps);
    }
    const double spread = static_cast<double>(taught) / static_cast<double>(steps);
    for (std::size_t i = 0; i < steps; ++i) {
      const auto skipped = static_cast<std::size_t>(static_cast<double>(i) * spread);
      const std::size_t timestep = (taught - skipped) * (training_.size() / taught) - 1;
      timesteps.push_back(static_cast<double>(timestep));
    }
  }

  void advance(std::size_t step, const Floats& output, Floats& sample, Noise& noise) override {
    constexpr double data_deviation = 0.5;
    const double time = timesteps[step] * scaling_;
    const double norm = std::hypot(time, data_deviation);
    sample = mix(time / norm, clipped_picture(training_.at(timesteps[step]), sample, output),
                 std::pow(data_deviation / norm, 2), sample);
    if (step + 1 == timesteps.size()) return;
    const Level next = training_.at(timesteps[step + 1]);
    sample = mix(next.signal, sample, next.noise, noise.draw(sample.size()));
  }

 private:
  double scaling_;
};

}  // namespace

std::unique_ptr<Scheduler> make_pndm(const Config& config, std::size_t steps) {
  return std::make_unique<Pndm>(config, steps);
}

std::unique_ptr<Scheduler> make_ddim(const Config& config, std::size_t steps) {
  return std::make_unique<Ddim>(config, steps);
}

std::unique_ptr<Scheduler> make_lcm(const Config& config, std::size_t steps) {
  return std::make_unique<Lcm>(config, steps);
}

}  // namespace weightcast::diffusion
