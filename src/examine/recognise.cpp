#include "examine/recognise.h"

#include <algorithm>
#include <array>
#include <utility>

#include "adapters/adapter.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/name_map.h"
#include "families/targets/target.h"
#include "io/input.h"
#include "io/inputs.h"
#include "weightcast/family.h"

namespace weightcast {
namespace {

/// Tries what only a job would otherwise try, so that a fault is reported with the file's name.
void check_tables(const Family& family) {
  if (family.namings.empty()) fail<FormatError>("it has no signs by which to recognise it");
  for (const auto& [name, mix] : family.mixes) {
    const Recipe recipe = find_recipe(name);
    if (!recipe.is_mix() || recipe.name != name) {
      fail<FormatError>("{} is not the name of a mix, such as Q4_K_M", quote(name));
    }
    for (const auto& [role, type] : mix) {
      for (const std::string& text : strings_in(type)) {
        if (!text.starts_with('=')) find_recipe(text);
      }
    }
  }
  for (const auto& [name, program] : family.programs) {
    if (std::ranges::count(targets(), name, &Target::name) == 0) {
      fail<FormatError>("{} is no program that --for knows", quote(name));
    }
  }
  const Pattern words(family.hub.pattern);
  const Model nothing;
  const NameMap names(Facts(family, nothing));
}

Recognised described(const Part& part, const Model& model) {
  const Family& family = *part.family;
  Recognised result{part.component, family.name, part.title(), part.naming->name, part.prefix};
  if (family.programs.contains("comfyui")) {
    result.comfyui_folder = family.comfyui_folder.empty() ? names_of(family.purpose).comfyui_folder
                                                          : family.comfyui_folder;
  }
  if (part.is_relative()) {
    // The family's variants and companions need not hold for a relative.
    result.relative_of = std::exchange(result.family, family.name + "-like");
    result.unknown_tensors = part.strangers;
    return result;
  }
  const Facts facts(family, model, known_config(model, part), part.prefix);
  if (const Json variant = facts(family.variant); variant.is_string()) {
    result.title += " " + variant.get<std::string>();
  }
  const Json companions = facts(family.companions);
  for (const auto& [folder, items] : companions.items()) {
    for (const Json& item : items) {
      if (item.is_string()) result.companions[folder].push_back(item);
    }
  }
  return result;
}

/// A denoiser's file is a checkpoint if it has an autoencoder or a text encoder too.
std::string comfyui_folder_of(const Model& model, const Inspection& inspection) {
  if (!model.components.empty() || !model.origin.graphs.empty()) return "";
  if (inspection.lora) return adapters::looks_like_adapter(model) ? "loras" : "embeddings";
  const std::string_view denoisers = names_of(Purpose::denoiser).comfyui_folder;
  const std::string folder = inspection.main                ? inspection.main->comfyui_folder
                             : has_checkpoint_prefix(model) ? std::string(denoisers)
                                                            : "";
  const auto is_companions = [](const NamedTensor& entry) {
    constexpr std::array places{"vae.", "first_stage_model.", "text_encoders.", "cond_stage_model.",
                                "conditioner."};
    return std::ranges::any_of(places,
                               [&](const char* each) { return entry.name.starts_with(each); });
  };
  const bool is_checkpoint = folder == denoisers && model.origin.format != "gguf" &&
                             std::ranges::any_of(model.tensors(), is_companions);
  return is_checkpoint ? "checkpoints" : folder;
}

}  // namespace

std::vector<Recognised> recognise(const Model& model, const Context& context) {
  std::vector<Recognised> found;
  for (const Part& part : find_parts(model, context)) found.push_back(described(part, model));
  return found;
}

void add_identity(const Model& model, Inspection& inspection, const Context& context) {
  const std::vector<Part> parts = find_parts(model, context);
  for (const Part& part : parts) inspection.recognised.push_back(described(part, model));
  if (!parts.empty() && (parts.front().family->purpose == Purpose::denoiser ||
                         stray_weight(model, parts) == nullptr)) {
    inspection.main = inspection.recognised.front();
  }
  inspection.comfyui_folder = comfyui_folder_of(model, inspection);
}

std::shared_ptr<const Family> load_family(const std::filesystem::path& path,
                                          const Context& context) {
  const std::string text = io::read_text(*io::open_input(path, path), path);
  return located(path_label(path), [&] {
    const Json description = parse_json(text);
    check_syntax(description);
    auto family = std::make_shared<const Family>(parse_family(description, context));
    check_tables(*family);
    return family;
  });
}

}  // namespace weightcast
