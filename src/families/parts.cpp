#include "families/parts.h"

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "core/text/text.h"
#include "families/accounting.h"
#include "families/llamacpp/hyperparameters.h"
#include "families/side_files.h"
#include "transforms/edit.h"

namespace weightcast {
namespace {

constexpr std::size_t most_parts = 64;

/// What stands before `anchor` in the names that end with it.
std::vector<std::string> prefixes_before(std::string_view anchor, const Model& model) {
  std::vector<std::string> prefixes;
  for (const NamedTensor& entry : model.tensors()) {
    if (!entry.name.ends_with(anchor) || prefixes.size() == most_parts) continue;
    std::string prefix = entry.name.substr(0, entry.name.size() - anchor.size());
    if (prefix.empty() || prefix.ends_with('.') || prefix.ends_with('/')) {
      prefixes.push_back(std::move(prefix));
    }
  }
  return prefixes;
}

std::string optional_prefix_of(const Part& part) {
  return part.side() == Side::huggingface ? part.family->optional_prefix : "";
}

std::vector<Part> candidates_for(const Family& family, const Naming& naming, const Model& model) {
  const std::string optional = optional_prefix_of({&family, &naming, ""});
  std::string_view anchor = naming.anchor;
  if (anchor.starts_with(optional)) anchor.remove_prefix(optional.size());
  std::vector<Part> candidates;
  for (std::string& prefix : prefixes_before(anchor, model)) {
    const bool has_it =
        prefix == optional || prefix.ends_with("." + optional) || prefix.ends_with("/" + optional);
    if (has_it) prefix.resize(prefix.size() - optional.size());
    candidates.push_back({&family, &naming, prefix});
  }
  return candidates;
}

const Component* component_holding(const Model& model, const Part& part) {
  const auto found = std::ranges::find_if(model.components, [&](const Component& component) {
    return part.prefix.starts_with(component.name + "/");
  });
  return found == model.components.end() ? nullptr : &*found;
}

std::optional<std::string> config_text(const Model& model, const Part& part) {
  if (const Component* component = component_holding(model, part)) return component->config;
  const auto stored = model.metadata.find(component_config_key(part.component));
  return stored == model.metadata.end() ? model.config : to_text(stored->second);
}

bool shows_signs(const Part& part, const Model& model) {
  const Facts facts(*part.family, model, json_or_null(config_text(model, part).value_or("")),
                    part.prefix);
  return located("the family " + quote(part.family->name), [&] {
    return std::ranges::all_of(part.naming->signs, [&](const std::string& sign) {
      return sign.starts_with('=') ? is_true(facts(sign)) : facts.tensor(sign) != nullptr;
    });
  });
}

/// transformers keeps a multimodal model's language model under "language_model.". Such a part
/// cannot be taken alone: the rest of the model needs it, and it runs with that model's settings.
bool is_inside_multimodal_model(const Part& part, const Model& model) {
  const std::size_t at = part.prefix.rfind("language_model.");
  if (at == std::string::npos) return false;
  const std::string_view parent = std::string_view(part.prefix).substr(0, at);
  return std::ranges::any_of(model.tensors(), [&](const NamedTensor& entry) {
    return entry.name.starts_with(parent) && !entry.name.starts_with(part.prefix) &&
           !entry.name.ends_with("lm_head.weight");
  });
}

/// Sets the part's component and slot. `pipeline` is the family of the denoiser that the part
/// belongs or belonged with, or null.
void place(Part& part, const Family* pipeline, const Model& model) {
  const Component* component = component_holding(model, part);
  const std::string& given = component != nullptr ? component->name : model.origin.component;
  part.component = given.empty() ? names_of(part.family->purpose).component : given;
  if (pipeline == nullptr) return;
  for (const Slot& slot : pipeline->pipeline.slots) {
    const bool is_there =
        part.family == pipeline || std::ranges::count(slot.prefixes, part.prefix) > 0;
    const bool fits = slot.family == part.family->name ||
                      std::ranges::count(slot.alternatives, part.family->name) > 0;
    if (fits && (given.empty() ? is_there : slot.component == given)) {
      part.slot = &slot;
      part.component = slot.component;
    }
  }
}

/// Parts without a slot are told apart by number, as diffusers does it.
void number_namesakes(std::vector<Part>& parts) {
  std::set<std::string> taken;
  for (const bool has_slot : {true, false}) {
    for (Part& part : parts) {
      if ((part.slot != nullptr) != has_slot) continue;
      const std::string stem = part.component;
      for (int number = 2; !taken.insert(part.component).second; ++number) {
        part.component = fmt::format("{}_{}", stem, number);
        part.slot = nullptr;
      }
    }
  }
}

}  // namespace

std::string Part::title() const { return (is_relative() ? "Relative of " : "") + family->title; }

std::vector<Part> find_parts(const Model& model, const Context& context) {
  Rivals rivals;
  for (const Family* family : families_anchored_in(model, context)) {
    for (const Naming& naming : family->namings) {
      for (const Part& part : candidates_for(*family, naming, model)) {
        if (shows_signs(part, model) && !is_inside_multimodal_model(part, model)) {
          rivals[part.prefix].push_back(part);
        }
      }
    }
  }
  std::vector<Part> parts = accounted_parts(model, rivals);
  std::ranges::sort(parts, {}, [](const Part& part) {
    return std::pair(part.family->purpose, std::string_view(part.prefix));
  });
  const bool has_denoiser = !parts.empty() && parts.front().family->purpose == Purpose::denoiser;
  const Family* pipeline =
      has_denoiser ? parts.front().family : find_family(model.origin.pipeline, context);
  for (Part& part : parts) place(part, pipeline, model);
  number_namesakes(parts);
  return parts;
}

const Part* owner_of(std::string_view name, const std::vector<Part>& parts) {
  const Part* owner = nullptr;
  for (const Part& part : parts) {
    if (name.starts_with(part.prefix) &&
        (owner == nullptr || part.prefix.size() > owner->prefix.size())) {
      owner = &part;
    }
  }
  return owner;
}

bool is_stray(const NamedTensor& entry, const std::vector<Part>& parts) {
  return owner_of(entry.name, parts) == nullptr && !is_sampling_marker(entry.name) &&
         !entry.name.starts_with("model_sampling.");
}

const NamedTensor* stray_weight(const Model& model, const std::vector<Part>& parts) {
  const auto found = std::ranges::find_if(model.tensors(), [&](const NamedTensor& entry) {
    return entry.tensor.shape().size() > 1 && is_stray(entry, parts) && is_weight(entry);
  });
  return found == model.tensors().end() ? nullptr : &*found;
}

void require_first_part_is_the_model(const Model& model, const std::vector<Part>& parts) {
  const Part& first = parts.front();
  // A checkpoint and a pipeline keep the whole of their denoiser in one place.
  const bool is_set_apart =
      first.prefix.ends_with("diffusion_model.") || first.prefix.ends_with('/');
  if (first.family->purpose == Purpose::denoiser && is_set_apart) return;
  if (const NamedTensor* stray = stray_weight(model, parts)) {
    fail<UsageError>(
        "only its {0} is of a known family, and weights such as {1} would be left out; "
        "--component {0} writes that part alone, and --root any other",
        printable(first.component), quote(stray->name));
  }
}

std::string name_in(const Part& part, const Model& model, std::string_view name) {
  name.remove_prefix(part.prefix.size());
  const bool lacks_it = model.find(part.prefix + part.naming->anchor) == nullptr;
  // A model without the optional prefix has no head outside it, so every name can take it.
  return (lacks_it ? optional_prefix_of(part) : "") + std::string(name);
}

Model extract(const Model& model, const std::vector<Part>& parts, const Part& part) {
  Model result = model.without_tensors();
  result.components.clear();
  result.config = config_text(model, part);
  std::erase_if(result.metadata, [](const auto& entry) {
    return entry.first.starts_with(component_config_key(""));
  });
  if (const Component* component = component_holding(model, part)) {
    result.metadata = component->metadata;
    result.side_files.clear();
  }
  for (NamedTensor entry : model.tensors()) {
    if (owner_of(entry.name, parts) != &part) continue;
    entry.name = name_in(part, model, entry.name);
    result.add(std::move(entry));
  }
  return result;
}

Json known_config(const Model& model, const Part& part) {
  Json config = json_or_null(config_text(model, part).value_or(""));
  if (config.is_object()) return llamacpp::flat_config(std::move(config));
  return llamacpp::config_from_metadata(*part.family, model);
}

std::string component_config_key(std::string_view component) {
  return fmt::format("weightcast.config.{}", component);
}

}  // namespace weightcast
