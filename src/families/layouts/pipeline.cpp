#include "families/layouts/pipeline.h"

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/single_file.h"
#include "families/sampling/sampling.h"
#include "families/side_files.h"

namespace weightcast {
namespace {

const Part& denoiser_of(const Rewriter& rewriter) {
  const Part& first = rewriter.parts.front();
  if (first.family->pipeline.slots.empty() || first.slot == nullptr) {
    fail<UnsupportedError>(
        "weightcast has no table of the whole pipeline of {}; convert one --component at a time",
        first.family->title);
  }
  return first;
}

/// Notes the tensors that the other layout has no place for, by component or start of name.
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
    rewriter.notes.add("left out what has no place in the other layout: " + quote_some(places));
  }
}

/// Unknown weights in a checkpoint that lacks a component are likely to be that component.
void require_no_unknown_component(const Rewriter& rewriter, const Family& family) {
  const NamedTensor* stray = stray_weight(rewriter.model, rewriter.parts);
  for (const Slot& slot : family.pipeline.slots) {
    if (stray == nullptr || std::ranges::count(rewriter.parts, &slot, &Part::slot) > 0) continue;
    fail<UnsupportedError>(
        "its {} was not recognised, and weights such as {} would be left out; convert one "
        "--component at a time",
        slot.component, quote(stray->name));
  }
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
  require_no_unknown_component(rewriter, family);
  Json index = Facts(family, rewriter.model, {}, denoiser.prefix)(family.pipeline.index);
  Model bundle;
  bundle.origin = rewriter.model.origin;
  for (const Part& part : rewriter.parts) {
    if (part.slot == nullptr) continue;
    const Model model = rewriter.in_naming(part, Side::huggingface);
    for (NamedTensor entry : model.tensors()) {
      entry.name.insert(0, part.component + "/");
      bundle.add(std::move(entry));
    }
    bundle.components.push_back(
        {part.component, &part == &denoiser ? model.metadata : Metadata(), model.config});
    index[part.component] = entry_for(model.config);
    if (!part.slot->library.empty()) index[part.component].front() = part.slot->library;
  }
  note_left_out(rewriter);

  const Json scheduler =
      scheduler_for(rewriter.model, denoiser, scheduler_in(rewriter.like), rewriter.notes);
  set_scheduler(bundle, scheduler, true);
  index["scheduler"] = Json::array({"diffusers", field_of(scheduler, "_class_name")});
  borrow_from_like(rewriter.like, index, bundle);
  std::vector<std::string> absent;
  for (const Slot& slot : family.pipeline.slots) {
    for (const std::string& name : {slot.component, tokenizer_of(slot.component)}) {
      if (name.empty()) continue;
      Json& entry = index[name];
      if (!entry.is_array() || entry.empty()) entry = Json(2, nullptr);
      if (entry.front().is_null()) absent.push_back(name);
    }
  }
  if (!absent.empty()) {
    rewriter.notes.add(
        fmt::format("the pipeline lacks {}; pass them to from_pretrained, or take tokenizers from "
                    "--like FOLDER",
                    fmt::join(absent, ", ")));
  }
  bundle.side_files.push_back(json_file("model_index.json", index));
  return bundle;
}

void copy_markers(const Model& model, Model& file) {
  for (const NamedTensor& entry : model.tensors()) {
    if (is_sampling_marker(entry.name)) file.add(entry);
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
    merge_metadata(model.metadata, file.metadata);
    if (model.config) file.metadata[component_config_key(part.component)] = *model.config;
  }
  note_left_out(rewriter);

  const Json scheduler = scheduler_in({rewriter.model.side_files});
  if (scheduler.is_object()) set_scheduler(file, scheduler, false);
  copy_markers(rewriter.model, file);
  return file;
}

}  // namespace weightcast
