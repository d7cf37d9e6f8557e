#include "families/targets/target.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/text/text.h"
#include "encodings/spelling.h"
#include "families/llamacpp/hyperparameters.h"

namespace weightcast {

bool lists(const Names& names, std::string_view name) {
  return std::ranges::count(names, name) > 0;
}

Takes Loader::takes(const Family& family) const {
  // A program that has two loaders for one container keeps one of them for text models.
  if (is_for_text != (family.purpose == Purpose::text) &&
      std::ranges::count(target->loaders, container, &Loader::container) > 1) {
    return Takes::nothing;
  }
  const Program& program = family.program(target->name);
  return std::array{program.gguf, program.file,
                    program.folder}[static_cast<std::size_t>(container)];
}

bool Loader::knows_architecture(std::string_view architecture, const Family* family) const {
  return lists(architectures, architecture) ||
         (family != nullptr && takes(*family) != Takes::nothing &&
          std::ranges::count(family->program(target->name).architectures, architecture) > 0);
}

const Target& find_target(std::string_view name) {
  Names names;
  for (const Target& target : targets()) {
    if (lowercase(name) == target.name || lowercase(name) == lowercase(target.title)) return target;
    names.push_back(target.name);
  }
  fail_choice(name, names, "--for {} is no program that weightcast knows; choose from {}",
              quote(name), fmt::join(names, ", "));
}

const Loader* loader_for(const Target& target, Container container, const Model& model,
                         const std::vector<Part>& parts) {
  const Family* family = parts.empty() ? nullptr : parts.front().family;
  const std::string architecture = text_at(model.metadata, llamacpp::architecture_key);
  const Loader* best = nullptr;
  for (const Loader& loader : target.loaders) {
    if (loader.container != container) continue;
    if (family != nullptr && !family->programs.empty()) {
      if (loader.runs_any_family || loader.takes(*family) != Takes::nothing ||
          (family->purpose == Purpose::denoiser && prefix_showing(model, loader.others))) {
        return &loader;
      }
      continue;
    }
    // Of any other family, only the general rules can be checked.
    const bool suits = family != nullptr ? loader.is_for_text == (family->purpose == Purpose::text)
                                         : loader.knows_architecture(architecture, family);
    if (best == nullptr || suits) best = &loader;
  }
  return best;
}

std::string_view objection(const Loader& loader, const Trait& trait, DType dtype,
                           const Shape& shape) {
  const DTypeInfo& type = info(dtype);
  if (loader.container != Container::gguf || type.kind == Kind::integer) return {};
  if (loader.wants_f32_vectors && shape.size() < 2 && dtype != DType::F32) {
    return "needs 1-D tensors in F32";
  }
  if (!loader.honours_recorded_shapes && !shape.empty() &&
      shape.back() % type.block_elements != 0) {
    return "cannot read blocks that cross rows";
  }
  const bool is_bf16 = dtype == DType::BF16 && loader.bf16_is_packed;
  if (type.kind != Kind::quantized && !is_bf16) return {};
  if (loader.plain_layers && shape.size() > 1 && loader.plain_layers->found_in(trait.name)) {
    return "holds some weights in plain layers, which unpack nothing";
  }
  // Some classes read the weight or the type of an embedder past its layer, and BF16 shows as
  // bytes.
  const bool is_unknown = trait.part == nullptr || trait.part->is_relative();
  if (loader.runs_new_denoisers && is_unknown && is_bf16 && shape.size() > 1 &&
      trait.care == Care::sensitive) {
    return "may not unpack the outer layers of a model of no known family";
  }
  const bool is_linear_weight = is_linear(trait.role) && trait.care != Care::f32;
  if (loader.unpacks == Unpacks::linear_layers && !is_linear_weight) {
    return "unpacks only the weights of Linear layers";
  }
  const bool is_table = trait.role == Role::token_embedding ||
                        trait.role == Role::other_embedding || trait.role == Role::position_table;
  const bool is_layer =
      is_linear_weight || is_table || (trait.role == Role::convolution && shape.size() == 4);
  if (loader.unpacks == Unpacks::layers && !is_layer && (!is_bf16 || shape.size() > 1)) {
    return "unpacks only the weights of Linear, Conv2d and Embedding layers";
  }
  return {};
}

bool knows_type(const Loader& loader, DType dtype) {
  if (info(dtype).kind == Kind::quantized) {
    return loader.quantized_types.empty() || std::ranges::count(loader.quantized_types, dtype) > 0;
  }
  if (dtype == DType::F8_E4M3 && loader.container == Container::gguf) return loader.takes_fp8;
  return !loader.takes_only_floats || (info(dtype).kind == Kind::floating && dtype != DType::F64);
}

bool decodes(const Loader& loader, const Encoding& encoding) {
  using encodings::Spelling;
  const Spelling spelling = encodings::spelling_of(encoding);
  const bool is_listed =
      std::ranges::count(loader.schemes, encoding.name, &encodings::Scheme::name) > 0;
  switch (loader.decodes) {
    case Decodes::comfyui_formats: return spelling != Spelling::none;
    case Decodes::comfyui_int8:
      return spelling == Spelling::tensor && is_listed &&
             std::ranges::any_of(encoding.parts, [&](const Encoding::Part& part) {
               const Shape& shape = encoding.parts.front().tensor.shape();
               return part.name == "weight_scale" && !shape.empty() &&
                      part.tensor.elements() == shape.front();
             });
    case Decodes::listed_schemes: return is_listed;
    case Decodes::listed_in_comfyuis_newer_spellings:
      return is_listed && (spelling == Spelling::tensor || spelling == Spelling::metadata);
    case Decodes::ggml_scales:
      return std::ranges::count(encoding.parts, "scale", &Encoding::Part::name) > 0;
    case Decodes::what_the_config_names: return spelling == Spelling::none;
    case Decodes::nothing: break;
  }
  return false;
}

bool is_described_by_diffusers(const Model& model) {
  return json_or_null(model.config.value_or("")).contains("_class_name");
}

bool lacks_comfyui_names(const Model& model) {
  return is_described_by_diffusers(model) || prefix_showing(model, known_signs().comfyui_renamed);
}

bool has_checkpoint_prefix(const Model& model) {
  return std::ranges::any_of(
      model.tensors(), [](const auto& entry) { return entry.name.starts_with(checkpoint_prefix); });
}

std::optional<std::string_view> prefix_of_new_denoiser(const Model& model,
                                                       const std::vector<Part>& parts) {
  if (has_checkpoint_prefix(model)) return checkpoint_prefix;
  // A denoiser is told from other models by the layers through which it takes its timestep and
  // text.
  static const Pattern layer(
      R"((?i)(^|[./_])(time(step)?s?_?(in|emb|text|proj|mlp|guidance|caption)|t_?(emb|mlp|block))"
      R"(|adaln|modulation|txt_in\.))");
  const auto found = std::ranges::find_if(model.tensors(), [&](const NamedTensor& entry) {
    return layer.found_in(entry.name) && owner_of(entry.name, parts) == nullptr;
  });
  if (found == model.tensors().end() || lacks_comfyui_names(model)) return std::nullopt;
  return *std::ranges::find_if(denoiser_prefixes(), [&](std::string_view prefix) {
    return found->name.starts_with(prefix);
  });
}

std::optional<Side> side_for(std::string_view layout, const Family& family) {
  const auto named = std::ranges::find(family.namings, layout, &Naming::name);
  if (named != family.namings.end()) return named->side;
  // A model that was made with Hugging Face's libraries has their names as its original ones.
  const bool means_hub = layout == "diffusers" || layout == "transformers" || layout == "original";
  if (!means_hub) return std::nullopt;
  return family.naming(Side::huggingface) != nullptr ? std::optional(Side::huggingface)
                                                     : std::nullopt;
}

}  // namespace weightcast
