#include "open/folders/beside.h"

#include <algorithm>
#include <array>

#include "adapters/adapter.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/config.h"
#include "families/sampling/ldm_yaml.h"
#include "families/sampling/sampling.h"
#include "io/confined.h"
#include "io/input.h"
#include "io/inputs.h"
#include "open/folders/side_file_walk.h"
#include "open/folders/weight_sets.h"
#include "open/interpret.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

/// Any program may keep a config.json, and that of another must not get into an output.
bool is_config_of_a_model(const Json& config) {
  constexpr std::array keys{"_class_name",  "model_type", "architectures",
                            "architecture", "init_class", "quantization_config"};
  return std::ranges::any_of(keys, [&](const char* key) { return config.contains(key); });
}

/// Whether the config describes these weights. A file with a name of its own may lie beside another
/// model's config by chance.
bool config_fits(const Json& config, const Model& stored, bool is_only_model,
                 const Context& context) {
  const std::vector<Part> parts = find_parts(stored, context);
  if (parts.size() > 1 || adapters::looks_like_adapter(stored)) return false;
  if (parts.empty()) return is_only_model;
  const Facts facts(*parts.front().family, stored, config, parts.front().prefix);
  if (!is_config_of_kind(config, facts)) return false;
  return is_only_model || (parts.front().side() == Side::huggingface && shapes_agree(facts));
}

std::optional<std::string> config_of(const Opening& opening, const io::Files& files,
                                     const fs::path& file, const Model& stored) {
  const fs::path folder = file.parent_path();
  const std::optional<FileName> name = parse_file_name(path_text(file.filename()));
  if (!files.is_file(folder / "config.json") || (name && name->is_adapter())) return std::nullopt;
  const bool is_usual = name && name->has_usual_stem();
  // Libraries load the config with a file of a usual name, so only then is a broken one an error.
  const std::string text =
      is_usual ? read_config(folder, files).value_or("") : files.read_text(folder / "config.json");
  const Json config = json_or_null(text);
  const bool is_theirs =
      is_config_of_a_model(config) &&
      (is_usual ||
       config_fits(config, stored, weight_sets_in(files, folder).size() == 1, opening.context));
  return is_theirs ? std::optional(text) : std::nullopt;
}

}  // namespace

void add_config_beside(const Opening& opening, const fs::path& file, Model& stored) {
  if (stored.metadata.contains(config_key)) return;
  // The config is not recorded as an input: it may be an earlier output's, which this job replaces.
  const io::Ambient<io::JobInputs> no_inputs(nullptr);
  for (const fs::path& place : io::places_linked_from(file)) {
    const fs::path folder = place.parent_path();
    const io::ConfinedFiles around(opening.files, folder, file);
    if (!stored.config) stored.config = config_of(opening, around, place, stored);
    if (!stored.config) continue;
    const std::vector<SideFile> found = side_files_under(around, folder, [&](const fs::path& each) {
      return (is_tokenizer_file(each) ||
              std::ranges::count(carried_files, each, &CarriedFile::name) > 0) &&
             around.is_file(folder / each);
    });
    stored.side_files.insert(stored.side_files.end(), found.begin(), found.end());
    add_scheduler_beside(opening, folder, stored);
    return;
  }
}

std::optional<fs::path> scheduler_beside(const io::Files& files, const fs::path& folder) {
  const fs::path named = folder.has_filename() ? folder : folder.parent_path();
  const fs::path own = named.filename() == "unet" ? named : files.real_path(named / "");
  fs::path scheduler = own.parent_path() / scheduler_path;
  if (own.filename() != "unet" || !files.exists(scheduler)) return std::nullopt;
  return scheduler;
}

std::vector<fs::path> yamls_beside(const io::Files& files, const std::vector<fs::path>& places) {
  std::vector<fs::path> yamls;
  for (fs::path yaml : places) {
    for (const char* extension : {".yaml", ".yml"}) {
      if (files.is_file(yaml.replace_extension(extension))) yamls.push_back(yaml);
    }
  }
  return yamls;
}

void add_scheduler_beside(const Opening& opening, const fs::path& folder, Model& unet) {
  const std::optional<fs::path> scheduler = scheduler_beside(opening.files, folder);
  if (!scheduler) return;
  const fs::path pipeline = scheduler->parent_path().parent_path();
  const io::ConfinedFiles around(opening.files, pipeline, unet.origin.files.front());
  unet.metadata[component_config_key("scheduler")] = around.read_text(*scheduler);
}

Model with_yaml_beside(const Opening& opening, const fs::path& file, Model checkpoint) {
  for (const fs::path& yaml : yamls_beside(opening.files, io::places_linked_from(file))) {
    const std::vector<Part> parts = find_parts(checkpoint, opening.context);
    if (parts.empty() || !can_predict_v(checkpoint, parts.front())) return checkpoint;
    const std::string text =
        io::ConfinedFiles(opening.files, yaml.parent_path(), file).read_text(yaml);
    const std::string_view prediction =
        located(path_label(yaml), [&] { return prediction_in_yaml(text); });
    // A YAML that says epsilon is often a copy of the default one, so what the checkpoint itself
    // states overrules it.
    const bool is_stated = stated_sampling(checkpoint, parts.front()).contains(prediction_setting);
    if (prediction != "v" && (prediction.empty() || is_stated)) continue;
    checkpoint = with_prediction(checkpoint, prediction);
    checkpoint.origin.notes.add("took what the model predicts from " + path_label(yaml));
    break;
  }
  return checkpoint;
}

}  // namespace weightcast
