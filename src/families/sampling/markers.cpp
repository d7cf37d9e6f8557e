#include "families/sampling/markers.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/text/text.h"
#include "families/sampling/sampling.h"
#include "transforms/constant.h"
#include "transforms/edit.h"

namespace weightcast {
namespace {

/// An empty tensor, and the value of a setting that its presence stands for.
struct Marker {
  const char* tensor;
  const char* key;
  Json value;
};

/// These lie at the top of the file.
const std::array scheduler_markers{
    Marker{"v_pred", prediction_setting, predicts_v},
    Marker{"ztsnr", zero_snr_setting, true},
};

/// These lie among the denoiser's weights.
const std::array config_markers{
    Marker{"__index_timestep_zero__", "zero_cond_t", true},
};

void add_marker(const std::string& name, const std::vector<float>& values, Shape shape, Model& file,
                Notes& notes) {
  if (file.find(name) != nullptr) return;
  file.add(name, f32_tensor(values, std::move(shape)));
  notes.add(fmt::format("added the marker {}, from which programs learn how to run the model",
                        quote(name)));
}

std::vector<float> numbers_in(const Json& values, std::string_view key) {
  std::vector<float> numbers;
  for (const Json& each : field_of(values, key)) {
    if (each.is_number()) numbers.push_back(each.get<float>());
  }
  if (numbers.empty()) {
    fail<UnsupportedError>(
        "the model is sampled with EDM, which a single file marks with the pipeline's {}, and the "
        "source lacks it; convert the whole pipeline",
        key);
  }
  return numbers;
}

/// CosXL is marked with its range of noise, and Playground with the statistics of its latents.
void mark_edm(const Model& source, const Json& scheduler, Model& file, Notes& notes) {
  if (file.find("edm_mean") != nullptr) return;
  if (field_of(scheduler, prediction_setting) == predicts_v) {
    for (const std::string key : {"sigma_max", "sigma_min"}) {
      add_marker("edm_vpred." + key, {numbers_in(scheduler, key).front()}, {}, file, notes);
    }
    return;
  }
  const auto vae = std::ranges::find(source.components, "vae", &Component::name);
  const Json config = json_or_null(vae == source.components.end() ? "" : vae->config.value_or(""));
  for (const std::string statistic : {"mean", "std"}) {
    const std::vector<float> values = numbers_in(config, "latents_" + statistic);
    add_marker("edm_" + statistic, values, {1, values.size(), 1, 1}, file, notes);
  }
}

void carry_sampling(const Model& source, const Part& denoiser, Model& result, Notes& notes,
                    const Context& context) {
  if (!can_predict_v(source, denoiser)) return;
  const Json stated = stated_sampling(source, denoiser);
  if (stated.empty()) return;
  const std::vector<Part> parts = find_parts(result, context);
  if (parts.empty()) return;
  const Json& prediction = field_of(stated, prediction_setting);
  if (parts.front().side() == Side::huggingface) {
    if (prediction == predicts_v) notes.add("the model predicts v; so must its scheduler");
  } else if (is_edm(stated)) {
    mark_edm(source, stated, result, notes);
  } else {
    for (const Marker& marker : scheduler_markers) {
      if (field_of(stated, marker.key) != marker.value) continue;
      add_marker(marker.tensor, {}, {0}, result, notes);
    }
  }
  // A setting that no marker records is kept in the metadata, for the conversion back.
  const Json kept = stated_sampling(result, parts.front());
  const Json usual = usual_scheduler(source, denoiser);
  const auto is_lost = [&](const Marker& marker) {
    const Json& value = field_of(stated, marker.key);
    return is_true(value) &&
           value != field_of(kept.contains(marker.key) ? kept : usual, marker.key);
  };
  if (std::ranges::any_of(scheduler_markers, is_lost)) set_scheduler(result, stated, false);
}

void carry_config(const Marker& marker, bool to_folder, Model& result, Notes& notes,
                  const Context& context) {
  if (!result.config) return;
  Json config = json_or_null(*result.config);
  if (to_folder && config.is_object() && result.find(marker.tensor) != nullptr) {
    config[marker.key] = marker.value;
    result = filter(result, [&](const std::string& name) { return name != marker.tensor; });
    result.config = dump_json(config, 2) + "\n";
  } else if (!to_folder && field_of(config, marker.key) == marker.value) {
    const std::vector<Part> parts = find_parts(result, context);
    add_marker((parts.empty() ? "" : parts.front().prefix) + marker.tensor, {}, {0}, result, notes);
  }
}

}  // namespace

void carry_settings(const Model& source, const Part& denoiser, bool to_folder, Model& result,
                    Notes& notes, const Context& context) {
  carry_sampling(source, denoiser, result, notes, context);
  for (const Marker& marker : config_markers) {
    carry_config(marker, to_folder, result, notes, context);
  }
}

}  // namespace weightcast
