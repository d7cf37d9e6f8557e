// The table of schedulers, with the settings that each one reads and the values that are supported.

#include <algorithm>
#include <array>

#include "core/text/text.h"
#include "diffusion/schedulers/kinds.h"

namespace weightcast::diffusion {
namespace {

struct Kind {
  std::string_view name;
  std::string_view diffusers_class;
  std::unique_ptr<Scheduler> (*make)(const Config&, std::size_t steps);
  /// The settings that the scheduler reads besides `common_settings`, with diffusers' defaults.
  /// Other settings are ignored, since a config keeps those of every scheduler that it was used
  /// with.
  std::string_view settings;
  /// The settings that override the config when the user picks this scheduler by name.
  std::string_view implied = "{}";
  std::size_t usual_steps = 50;
};

constexpr std::string_view common_settings = R"({
  "num_train_timesteps": 1000, "beta_start": 0.0001, "beta_end": 0.02, "beta_schedule": "linear",
  "trained_betas": null, "prediction_type": "epsilon", "steps_offset": 0})";

constexpr std::string_view dpm_settings = R"({
  "timestep_spacing": "linspace", "rescale_betas_zero_snr": false, "solver_order": 2,
  "algorithm_type": "dpmsolver++", "solver_type": "midpoint", "lower_order_final": true,
  "euler_at_final": false, "final_sigmas_type": "zero", "use_karras_sigmas": false,
  "use_exponential_sigmas": false, "use_beta_sigmas": false, "use_lu_lambdas": false,
  "use_flow_sigmas": false, "thresholding": false, "lambda_min_clipped": null,
  "variance_type": null})";

constexpr auto kinds = std::to_array<Kind>({
    {"pndm", "PNDMScheduler", make_pndm,
     R"({"timestep_spacing": "leading", "skip_prk_steps": false, "set_alpha_to_one": false})"},
    {"ddim", "DDIMScheduler", make_ddim,
     R"({"timestep_spacing": "leading", "rescale_betas_zero_snr": false, "set_alpha_to_one": true,
         "clip_sample": true, "clip_sample_range": 1.0, "thresholding": false})"},
    {"euler", "EulerDiscreteScheduler", make_euler,
     R"({"timestep_spacing": "linspace", "rescale_betas_zero_snr": false,
         "final_sigmas_type": "zero", "use_karras_sigmas": false, "use_exponential_sigmas": false,
         "use_beta_sigmas": false, "interpolation_type": "linear", "timestep_type": "discrete",
         "sigma_min": null, "sigma_max": null})"},
    {"euler_a", "EulerAncestralDiscreteScheduler", make_euler_ancestral,
     R"({"timestep_spacing": "linspace", "rescale_betas_zero_snr": false})"},
    {"dpm++2m", "DPMSolverMultistepScheduler", make_dpm, dpm_settings,
     R"({"algorithm_type": "dpmsolver++", "solver_order": 2, "use_karras_sigmas": false})"},
    {"dpm++2m_karras", "DPMSolverMultistepScheduler", make_dpm, dpm_settings,
     R"({"algorithm_type": "dpmsolver++", "solver_order": 2, "use_karras_sigmas": true})"},
    {"lcm", "LCMScheduler", make_lcm,
     R"({"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear",
         "rescale_betas_zero_snr": false, "original_inference_steps": 50, "timestep_scaling": 10.0,
         "clip_sample": false, "clip_sample_range": 1.0, "thresholding": false})",
     "{}", 4},
});

/// Of these settings, only these values are implemented. diffusers reads the solver types of other
/// schedulers as "midpoint", and -Infinity reads as null.
constexpr std::string_view supported_values = R"({
  "prediction_type": ["epsilon", "v_prediction"],
  "timestep_spacing": ["leading", "trailing", "linspace"],
  "final_sigmas_type": ["zero", "sigma_min"],
  "algorithm_type": ["dpmsolver++", "deis"],
  "solver_type": ["midpoint", "logrho", "bh1", "bh2"],
  "solver_order": [1, 2],
  "variance_type": [null, "fixed_small", "fixed_small_log", "fixed_large", "fixed_large_log"],
  "interpolation_type": ["linear"], "timestep_type": ["discrete"], "thresholding": [false],
  "use_exponential_sigmas": [false], "use_beta_sigmas": [false], "use_lu_lambdas": [false],
  "use_flow_sigmas": [false], "lambda_min_clipped": [null], "sigma_min": [null],
  "sigma_max": [null]})";

const Kind& find_kind(const Config& config, std::string_view name) {
  const auto own = config.get<std::string>("_class_name", "");
  std::vector<std::string_view> names;
  for (const Kind& kind : kinds) {
    if (name.empty() ? kind.diffusers_class == own : kind.name == lowercase(name)) return kind;
    names.push_back(kind.name);
  }
  const std::string choices = fmt::to_string(fmt::join(names, ", "));
  if (!name.empty()) {
    fail_choice(name, names, "there is no scheduler {}; use {}", quote(name), choices);
  }
  config.refuse("_class_name", "is not supported; pick one with --scheduler: " + choices);
}

Json settings_for(const Kind& kind, const Config& config, bool is_named) {
  Json settings = parse_json(common_settings);
  settings.update(parse_json(kind.settings));
  for (const auto& [key, value] : config.values.items()) {
    if (settings.contains(key) && !value.is_null()) settings[key] = value;
  }
  if (is_named) settings.update(parse_json(kind.implied));
  return settings;
}

void require_supported(const Config& config, std::string_view scheduler) {
  const Json supported = parse_json(supported_values);
  for (const auto& [key, values] : supported.items()) {
    if (!config.values.contains(key)) continue;
    if (std::find(values.begin(), values.end(), config[key]) != values.end()) continue;
    config.refuse(
        key, fmt::format("is not supported by {}, which takes {}", scheduler, dump_json(values)));
  }
}

}  // namespace

ChosenScheduler make_scheduler(Config config, std::string_view name,
                               std::optional<std::size_t> wanted_steps) {
  const Kind& kind = find_kind(config, name);
  config.values = settings_for(kind, config, !name.empty());
  require_supported(config, kind.name);

  const std::size_t steps = wanted_steps.value_or(kind.usual_steps);
  const std::size_t trained = config.count("num_train_timesteps", 0);
  if (steps < 1 || steps >= trained) {
    fail<UsageError>("--steps goes from 1 to {}, not {}", trained - 1, steps);
  }
  ChosenScheduler chosen{std::string(kind.name), steps, kind.make(config, steps)};
  if (config.get("use_karras_sigmas", false) && !kind.name.ends_with("_karras")) {
    chosen.name += "_karras";
  }
  for (const double timestep : chosen.scheduler->timesteps) {
    if (timestep >= 0 && timestep < static_cast<double>(trained)) continue;
    config.refuse("steps_offset", fmt::format("takes {} steps outside the timesteps", steps));
  }
  return chosen;
}

}  // namespace weightcast::diffusion
