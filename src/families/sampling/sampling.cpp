#include "families/sampling/sampling.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/stored_tensor.h"
#include "core/text/json_text.h"
#include "core/text/text.h"
#include "transforms/edit.h"

namespace weightcast {
namespace {

/// A value in the metadata, in lower case, and the prediction that it stands for.
struct Statement {
  std::string_view key;
  std::string_view value;
  std::string_view prediction;
};

// Tools write epsilon by default and v on purpose, so the rows for v come first.
constexpr auto statements = std::to_array<Statement>({
    {prediction_key, "v", predicts_v},
    {prediction_key, "v_prediction", predicts_v},
    {"modelspec.predict_key", "v", predicts_v},
    {"modelspec.architecture", "stable-diffusion-v2-768-v", predicts_v},
    {"ss_v_parameterization", "true", predicts_v},
    {prediction_key, "epsilon", predicts_noise},
    {prediction_key, "eps", predicts_noise},
    {"modelspec.predict_key", "epsilon", predicts_noise},
    {"modelspec.architecture", "stable-diffusion-v2-512", predicts_noise},
    {"ss_v_parameterization", "false", predicts_noise},
});

bool is_made_in(const Statement& statement, const Metadata& metadata) {
  return lowercase(text_at(metadata, statement.key)) == statement.value;
}

// The DPM solvers' configs hold -Infinity, which must be disguised to parse as JSON.
Json stored_scheduler(const Model& model) {
  return json_or_null(
      with_non_finite_disguised(text_at(model.metadata, component_config_key("scheduler"))));
}

void set_prediction(Json& scheduler, std::string_view prediction) {
  scheduler[prediction_setting] = prediction;
  // Without any signal at the first step, a model that predicts noise divides by zero.
  if (prediction == predicts_noise) scheduler.erase(zero_snr_setting);
}

/// Overrules `scheduler` in the settings that belong to the weights.
void apply_stated(const Json& stated, Json& scheduler) {
  const Json& prediction = field_of(stated, prediction_setting);
  if (prediction.is_string() && prediction != field_of(scheduler, prediction_setting)) {
    set_prediction(scheduler, prediction.get<std::string>());
  }
  if (field_of(stated, zero_snr_setting) == true && field_of(scheduler, zero_snr_setting) != true) {
    scheduler.update({{zero_snr_setting, true}, {"timestep_spacing", "trailing"}});
  }
}

bool has_edm_marker(const Model& model) {
  return std::ranges::any_of(
      model.tensors(), [](const NamedTensor& entry) { return entry.name.starts_with("edm_"); });
}

[[noreturn]] void fail_unknown_prediction(const Model& model, const Part& denoiser) {
  const std::string& hint = denoiser.family->pipeline.doubt;
  fail<UsageError>(
      "nothing in {} says what this {} model predicts; pass --prediction epsilon or --prediction "
      "v{}",
      path_label(model.origin.path), denoiser.family->title, hint.empty() ? "" : " (" + hint + ")");
}

}  // namespace

Json scheduler_in(const SideFiles& files) {
  const std::string text = with_non_finite_disguised(files.text(scheduler_path).value_or("null"));
  return located(path_label(scheduler_path), [&] { return parse_python_json(text); });
}

void set_scheduler(Model& model, const Json& scheduler, bool as_file) {
  const std::string text = with_non_finite_revealed(dump_json(scheduler, as_file ? 2 : -1));
  if (!as_file) {
    model.metadata[component_config_key("scheduler")] = text;
    return;
  }
  std::erase_if(model.side_files, [](const SideFile& file) { return file.path == scheduler_path; });
  model.side_files.push_back({scheduler_path, byte_tensor(text + "\n")});
}

Json usual_scheduler(const Model& model, const Part& denoiser) {
  return Facts(*denoiser.family, model, {}, denoiser.prefix)(denoiser.family->pipeline.scheduler);
}

bool can_predict_v(const Model& model, const Part& denoiser) {
  return usual_scheduler(model, denoiser).contains("beta_schedule");
}

Json stated_sampling(const Model& model, const Part& denoiser) {
  Json stated = scheduler_in({model.side_files});
  const bool is_pipeline = stated.is_object();
  if (!is_pipeline) stated = stored_scheduler(model);
  if (!stated.is_object()) stated = Json::object();
  if (!can_predict_v(model, denoiser)) return stated;
  // Schedulers that were saved before diffusers had the setting all predict noise.
  if (!stated.empty()) stated.emplace(prediction_setting, predicts_noise);
  if (is_pipeline) return stated;

  const auto* statement = std::ranges::find_if(
      statements, [&](const Statement& each) { return is_made_in(each, model.metadata); });
  if (statement != statements.end() && (stated.empty() || statement->prediction == predicts_v)) {
    stated[prediction_setting] = statement->prediction;
  }
  Json marked = Json::object();
  if (model.find("v_pred") != nullptr) marked[prediction_setting] = predicts_v;
  if (model.find("ztsnr") != nullptr) marked[zero_snr_setting] = true;
  apply_stated(marked, stated);
  return stated;
}

Model with_prediction(const Model& model, std::string_view prediction) {
  const std::string word = lowercase(prediction);
  const auto* chosen = std::ranges::find_if(statements, [&](const Statement& each) {
    return each.key == prediction_key && each.value == word;
  });
  if (chosen == statements.end()) {
    fail_choice(prediction, {"epsilon", "v"}, "--prediction is epsilon or v, not {}",
                quote(prediction));
  }
  const bool is_v = chosen->prediction == predicts_v;
  Model result = filter(model, [&](const std::string& name) {
    return is_v || (name != "v_pred" && name != "ztsnr");
  });
  for (const Statement& statement : statements) {
    if (statement.prediction != chosen->prediction && is_made_in(statement, result.metadata)) {
      result.metadata.erase(std::string(statement.key));
    }
  }
  if (Json scheduler = scheduler_in({model.side_files}); scheduler.is_object()) {
    set_prediction(scheduler, chosen->prediction);
    set_scheduler(result, scheduler, true);
    return result;
  }
  result.metadata[prediction_key] = std::string(is_v ? "v" : predicts_noise);
  if (Json scheduler = stored_scheduler(model); scheduler.is_object()) {
    set_prediction(scheduler, chosen->prediction);
    set_scheduler(result, scheduler, false);
  }
  return result;
}

Json scheduler_for(const Model& model, const Part& denoiser, const Json& given, Notes& notes) {
  const Json stated = stated_sampling(model, denoiser);
  const bool is_assumed = !given.is_object() && !stated.contains("_class_name");
  if (is_assumed && has_edm_marker(model)) {
    fail<UsageError>("the model is sampled with EDM; pass a pipeline with its scheduler to --like");
  }
  Json scheduler = is_assumed          ? usual_scheduler(model, denoiser)
                   : given.is_object() ? given
                                       : stated;
  apply_stated(stated, scheduler);
  if (!is_assumed) return scheduler;
  if (can_predict_v(model, denoiser) && field_of(scheduler, prediction_setting).is_null()) {
    fail_unknown_prediction(model, denoiser);
  }
  notes.add("scheduler: assumed " + dump_json(scheduler));
  return scheduler;
}

void follow_sampling(const Model& checkpoint, Model& exported, const Context& context) {
  const Json before = scheduler_in({exported.side_files});
  if (!before.is_object()) return;
  const std::vector<Part> parts = find_parts(checkpoint, context);
  if (parts.empty() || !can_predict_v(checkpoint, parts.front())) return;
  const Json usual = usual_scheduler(checkpoint, parts.front());

  const Json stated = stated_sampling(checkpoint, parts.front());
  if ((has_edm_marker(checkpoint) || is_edm(stated)) && !is_edm(before)) {
    fail<UnsupportedError>("{} is sampled with EDM, and the exported pipeline's scheduler is not",
                           path_label(checkpoint.origin.path));
  }
  // A checkpoint that states no prediction gets its family's, unless the export's differs.
  if (!stated.contains(prediction_setting) &&
      field_of(usual, prediction_setting) !=
          before.value(prediction_setting, Json(predicts_noise))) {
    fail_unknown_prediction(checkpoint, parts.front());
  }
  Json scheduler = before;
  apply_stated(stated, scheduler);
  if (scheduler == before) return;
  set_scheduler(exported, scheduler, true);
  exported.origin.notes.add(fmt::format("scheduler: set to {}, as the checkpoint states",
                                        dump_json(field_of(scheduler, prediction_setting))));
}

}  // namespace weightcast
