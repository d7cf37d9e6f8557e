#include "families/pipeline.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/fail.h"
#include "core/json_text.h"
#include "core/stored_tensor.h"
#include "core/text.h"
#include "families/side_files.h"

namespace weightcast {
namespace {

constexpr const char* scheduler_path = "scheduler/scheduler_config.json";

/// A tensor of a single file, and the scheduler's settings that it stands for; the first tells.
struct Marker {
  const char* tensor;
  const char* key;
  Json value;
  Json more_settings = Json::object();
};

const std::array markers{
    Marker{"v_pred", "prediction_type", "v_prediction"},
    Marker{"ztsnr", "rescale_betas_zero_snr", true, {{"timestep_spacing", "trailing"}}},
};

const Part& denoiser_of(const Rewriter& rewriter) {
  const Part& first = rewriter.parts.front();
  if (first.family->slots.empty() || first.slot == nullptr) {
    fail<UnsupportedError>(
        "weightcast has no table of the whole pipeline of {}; convert one --component at a time",
        first.family->title);
  }
  return first;
}

/// What has no place in the other form, by its component or by the start of its name.
void note_left_out(const Rewriter& rewriter) {
  std::vector<std::string> places;
  std::set<std::string> seen;
  for (const NamedTensor& entry : rewriter.model.tensors()) {
    const Part* owner = owner_of(entry.name, rewriter.parts);
    if ((owner != nullptr && owner->slot != nullptr) || is_sampling_marker(entry.name)) continue;
    const std::string place =
        owner != nullptr ? owner->prefix : entry.name.substr(0, entry.name.find_first_of("./"));
    if (seen.insert(place).second) places.push_back(place);
  }
  if (!places.empty()) {
    rewriter.notes.push_back("left out what has no place in the other layout: " +
                             quote_some(places));
  }
}

Json usual_scheduler(const Rewriter& rewriter, const Part& denoiser) {
  return Facts(*denoiser.family, rewriter.model, {},
               denoiser.prefix)(field_of((*denoiser.family)["pipeline"], "scheduler"));
}

// The DPM solvers' configs hold -Infinity.
Json stored_scheduler(const Model& model) {
  return json_or_null(
      with_non_finite_disguised(text_at(model.metadata, component_config_key("scheduler"))));
}

Json scheduler_in(const SideFiles& files) {
  const std::string text = with_non_finite_disguised(files.text(scheduler_path).value_or("null"));
  return located(path_label(scheduler_path), [&] { return parse_python_json(text); });
}

Json scheduler_for(const Rewriter& rewriter, const Part& denoiser) {
  const Model& model = rewriter.model;
  Json scheduler = scheduler_in(rewriter.like);
  if (!scheduler.is_object()) scheduler = stored_scheduler(model);
  const bool is_assumed = !scheduler.is_object();
  if (is_assumed) scheduler = usual_scheduler(rewriter, denoiser);
  if (is_assumed && std::ranges::any_of(model.tensors(), [](const NamedTensor& entry) {
        return entry.name.starts_with("edm_");
      })) {
    fail<UsageError>("the model is sampled with EDM; pass a pipeline with its scheduler to --like");
  }
  for (const Marker& marker : markers) {
    if (model.find(marker.tensor) == nullptr || field_of(scheduler, marker.key) == marker.value) {
      continue;
    }
    scheduler[marker.key] = marker.value;
    scheduler.update(marker.more_settings);
  }
  if (!is_assumed) return scheduler;
  rewriter.notes.push_back("scheduler: assumed " + dump_json(scheduler));
  for (const std::string& doubt : strings_in(field_of((*denoiser.family)["pipeline"], "doubt"))) {
    rewriter.notes.push_back(fmt::format("scheduler: {}; --like FOLDER settles it", doubt));
  }
  return scheduler;
}

/// How model_index.json names a model's class.
Json entry_for(const std::optional<std::string>& config_text) {
  const Json config = parse_python_json(config_text.value_or("{}"));
  if (config.contains("_class_name")) return Json::array({"diffusers", config["_class_name"]});
  const Json& classes = field_of(config, "architectures");
  return Json::array({"transformers", classes.empty() ? Json() : classes.front()});
}

/// Tokenizers and the like: the folders that have no config.json, since that belongs to weights.
void borrow_from_like(const SideFiles& like, Json& index, Model& bundle) {
  const Json theirs = like.json("model_index.json");
  for (const auto& [name, entry] : theirs.items()) {
    if (name.starts_with('_') || name == "scheduler" || name == "requires_safety_checker") continue;
    const SideFiles folder = like.in(path_from_text(name));
    const bool is_borrowed = !folder.files.empty() && !folder.text("config.json");
    index[name] = !entry.is_array() || is_borrowed ? entry : index.value(name, Json(2, nullptr));
    if (!is_borrowed) continue;
    for (const SideFile& file : folder.files) {
      bundle.side_files.push_back({path_from_text(name) / file.path, file.bytes});
    }
  }
}

}  // namespace

Model as_pipeline(const Rewriter& rewriter) {
  const Part& denoiser = denoiser_of(rewriter);
  const Family& family = *denoiser.family;
  Json index =
      Facts(family, rewriter.model, {}, denoiser.prefix)(field_of(family["pipeline"], "index"));
  Model bundle;
  bundle.origin = rewriter.model.origin;
  for (const Part& part : rewriter.parts) {
    if (part.slot == nullptr) continue;
    const Model model = rewriter.in_naming(part, Side::hub);
    for (NamedTensor entry : model.tensors()) {
      entry.name.insert(0, part.component + "/");
      bundle.add(std::move(entry));
    }
    bundle.components.push_back(
        {part.component, &part == &denoiser ? model.metadata : Metadata(), model.config});
    index[part.component] = entry_for(model.config);
  }
  note_left_out(rewriter);

  const Json scheduler = scheduler_for(rewriter, denoiser);
  bundle.side_files.push_back(
      {scheduler_path, byte_tensor(with_non_finite_revealed(dump_json(scheduler, 2)) + "\n")});
  index["scheduler"] = Json::array({"diffusers", field_of(scheduler, "_class_name")});
  borrow_from_like(rewriter.like, index, bundle);
  std::vector<std::string> absent;
  for (const Slot& slot : family.slots) {
    for (const std::string& name : {slot.component, tokenizer_of(slot.component)}) {
      if (name.empty()) continue;
      Json& entry = index[name];
      if (!entry.is_array() || entry.empty()) entry = Json(2, nullptr);
      if (entry.front().is_null()) absent.push_back(name);
    }
  }
  if (!absent.empty()) {
    rewriter.notes.push_back(
        fmt::format("the pipeline lacks {}; pass them to from_pretrained, or take tokenizers from "
                    "--like FOLDER",
                    fmt::join(absent, ", ")));
  }
  bundle.side_files.push_back(json_file("model_index.json", index));
  return bundle;
}

void add_markers(const Rewriter& rewriter, Model& file) {
  const Model& model = rewriter.model;
  for (const NamedTensor& entry : model.tensors()) {
    if (is_sampling_marker(entry.name)) file.add(entry);
  }
  Json scheduler = SideFiles{model.side_files}.json(scheduler_path);
  if (!scheduler.is_object()) scheduler = stored_scheduler(model);
  const Json usual = usual_scheduler(rewriter, rewriter.parts.front());
  for (const Marker& marker : markers) {
    if (field_of(scheduler, marker.key) == marker.value && usual.is_object() &&
        field_of(usual, marker.key) != marker.value && file.find(marker.tensor) == nullptr) {
      file.add(marker.tensor, Tensor::from_bytes(DType::F32, {0}, {}));
      rewriter.notes.push_back(fmt::format("added the marker {} for the scheduler's {}",
                                           quote(marker.tensor), marker.key));
    }
  }
}

Model as_single_file(const Rewriter& rewriter) {
  denoiser_of(rewriter);
  Model file;
  file.origin = rewriter.model.origin;
  for (const Part& part : rewriter.parts) {
    if (part.slot == nullptr && part.family->purpose == Purpose::denoiser) {
      fail<UnsupportedError>(
          "a single file has no place for a second denoiser, {}; convert one --component at a time",
          quote(part.component));
    }
    if (part.slot == nullptr) continue;
    const Model model = rewriter.in_naming(part, part.slot->side_in_file);
    for (NamedTensor entry : model.tensors()) {
      entry.name.insert(0, part.slot->prefixes.front());
      file.add(std::move(entry));
    }
    file.metadata.insert(model.metadata.begin(), model.metadata.end());
    if (model.config) file.metadata[component_config_key(part.component)] = *model.config;
  }
  note_left_out(rewriter);

  const Json scheduler = scheduler_in({rewriter.model.side_files});
  if (scheduler.is_object()) {
    file.metadata[component_config_key("scheduler")] =
        with_non_finite_revealed(dump_json(scheduler));
  }
  add_markers(rewriter, file);
  if (dump_json(field_of(scheduler, "_class_name")).starts_with("\"EDM")) {
    rewriter.notes.emplace_back(
        "other programs will not know from this file that it is sampled with EDM");
  }
  return file;
}

}  // namespace weightcast
