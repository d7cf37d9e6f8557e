#include "quantize/type_choice.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "encodings/spelling.h"
#include "families/targets/scale_reach.h"
#include "transforms/rows.h"

namespace weightcast {
namespace {

constexpr std::uint64_t largest_small_tensor = 1024;
constexpr std::string_view scale_is_ignored = "ComfyUI would ignore its scale";

/// A role that is not quantized.
struct Exemption {
  Role role;
  std::string_view reason;
  DType dtype;
  bool rule_overrides;
};

// Consumers decode packed weights in Linear and Embedding layers, and expect floats anywhere else.
constexpr auto exemptions = std::to_array<Exemption>({
    {Role::vector, "1-D", DType::F32, false},
    {Role::norm, "norm", DType::F32, false},
    {Role::bias, "bias", DType::F32, false},
    {Role::parameter, "not a layer's weight", DType::F32, true},
    {Role::position_table, "position table", DType::F32, true},
    {Role::recurrence, "recurrence kernel", DType::F32, true},
    {Role::router, "router", DType::F32, true},
    {Role::convolution, "convolution", DType::F16, true},
});

TypeChoice floating(DType dtype, std::string reason) {
  return {.dtype = dtype, .reason = std::move(reason), .only_if_it_fits = dtype == DType::F16};
}

bool is_scaled_for_comfyui(const Tensor& tensor) {
  return tensor.encoding() != nullptr &&
         encodings::spelling_of(*tensor.encoding()) != encodings::Spelling::none;
}

class Chooser {
 public:
  Chooser(const Recognition& known, const ConvertOptions& options, const TypeLimits& limits)
      : model_(known.model()),
        traits_(known),
        scale_reach_(model_, traits_.parts()),
        limits_(limits),
        is_sized_(options.size > 0),
        has_own_head_(has_own_head(model_)),
        names_a_layout_(!options.layout.empty() && lowercase(options.layout) != "keep"),
        is_only_an_autoencoder_(
            std::ranges::all_of(model_.tensors(), [&](const NamedTensor& entry) {
              return is_autoencoders(entry.name, traits_.of(entry));
            })) {
    if (!options.type.empty()) recipe_ = find_recipe(options.type);
    for (const Rule& rule : options.rules) {
      const bool keeps = lowercase(rule.type) == "keep";
      rules_.push_back({rule.pattern, Pattern(rule.pattern),
                        keeps ? std::nullopt : std::optional(find_recipe(rule.type))});
    }
  }

  TypeChoice choose(const NamedTensor& entry) {
    const Tensor& tensor = entry.tensor;
    const DTypeInfo& type = info(tensor.dtype());
    if (type.kind != Kind::floating && type.kind != Kind::quantized) {
      return {.reason = recipe_ ? "never cast" : ""};
    }
    const Trait trait = traits_.of(entry);
    const std::optional<TypeChoice> ruled = by_rule(entry, trait);
    TypeChoice choice = ruled ? *ruled : within_limits(by_recipe(entry, trait), entry, trait);
    if (choice.scheme != nullptr ||
        (names_a_layout_ && !choice.dtype && is_scaled_for_comfyui(tensor))) {
      check_scale_survives(entry, trait);
    }
    return choice;
  }

  void report(Notes& notes, const Context& context) const {
    const auto tell = [&](std::size_t count, std::string_view noun, std::string_view fate) {
      if (count > 0) notes.add(fmt::format("{} {}", counted(count, noun), fate));
    };
    tell(widened_vectors_, "tensor",
         "written as F32, which GGUF's consumers need for norms, biases and the like");
    tell(unpacked_, "tensor",
         "written as plain floats, as the file's programs would not unpack them");
    tell(fallbacks_, "tensor",
         "given a wider type, because rows do not fill the blocks of the one asked for");
    if (requantized_ > 0 && !is_sized_) notes.add(requantizing_note(requantized_));
    tell(unpackable_, "weight",
         "given 8 bits, since ComfyUI tells the architecture by their stored shapes");
    tell(
        unscaled_, "weight",
        "left unscaled, since ComfyUI ignores scales in CLIP, autoencoders and other plain layers");
    tell(spared_, "tensor",
         "of the autoencoder and the sampler not cast, since eight bits would spoil the picture");
    if (recipe_ && recipe_->quantizes() && eligible_ + unscaled_ == 0) {
      context.warn(
          "nothing is quantized: only matrices of more than 1,024 floats are, and --dry-run shows "
          "why each is not");
    }
    if (!narrow_vectors_.empty()) {
      context.warn("most programs need 1-D tensors in F32, but --rule narrows " +
                   quote_some(narrow_vectors_));
    }
    for (const CompiledRule& rule : rules_) {
      if (!rule.used) {
        context.warn("--rule " + quote(rule.text) + " matches no tensor that it can apply to");
      }
    }
  }

 private:
  struct CompiledRule {
    std::string text;
    Pattern pattern;
    std::optional<Recipe> recipe;
    bool used = false;
  };

  std::optional<TypeChoice> by_rule(const NamedTensor& entry, const Trait& trait) {
    for (CompiledRule& rule : rules_) {
      if (!rule.pattern.found_in(entry.name)) continue;
      if (rule.recipe && exemption(entry, trait, *rule.recipe, true)) continue;
      rule.used = true;
      TypeChoice choice = rule.recipe ? follow(*rule.recipe, entry, trait) : TypeChoice();
      choice.by_rule = true;
      if (limits_.f32_parameters && trait.role == Role::vector && choice.dtype &&
          info(*choice.dtype).block_bytes < 4) {
        narrow_vectors_.push_back(entry.name);
      }
      choice.reason =
          "rule " + quote(rule.text) + (choice.reason.empty() ? "" : "; " + choice.reason);
      return choice;
    }
    return std::nullopt;
  }

  TypeChoice by_recipe(const NamedTensor& entry, const Trait& trait) {
    const DTypeInfo& asked = info(recipe_ ? recipe_->base : entry.tensor.dtype());
    if (limits_.f32_parameters && asked.kind == Kind::floating && asked.block_bytes < 4) {
      const auto* row = std::ranges::find(exemptions, trait.role, &Exemption::role);
      const bool is_listed = row != exemptions.end() && row->dtype == DType::F32;
      if (recipe_ ? is_listed || trait.care == Care::f32 : trait.role == Role::vector) {
        ++widened_vectors_;
        return {DType::F32, std::string(is_listed ? row->reason : "sensitive")};
      }
    }
    if (!recipe_) return in_former_type(entry, trait);
    const std::optional<TypeChoice> exempt = exemption(entry, trait, *recipe_, false);
    if (exempt) {
      unscaled_ += exempt->reason == scale_is_ignored ? 1 : 0;
      return *exempt;
    }
    if (!recipe_->quantizes() && asked.block_bytes == 1 && needs_more_than_a_byte(entry, trait)) {
      ++spared_;
      return {.reason = "sensitive"};
    }
    const DType base = recipe_->base;
    TypeChoice choice = follow(*recipe_, entry, trait);
    choice.is_free = is_sized_ && choice.dtype == base && !entry.tensor.shape().empty() &&
                     entry.tensor.shape().back() % info(base).block_elements == 0;
    return choice;
  }

  /// A weight that had to be decoded to be cut or joined gets its scheme back, for a target that
  /// takes all of them.
  TypeChoice in_former_type(const NamedTensor& entry, const Trait& trait) {
    const std::string_view type = former_type(entry.tensor);
    if (type.empty() || !limits_.is_binding || limits_.loader == nullptr ||
        limits_.loader->decodes != Decodes::comfyui_formats) {
      return {};
    }
    const Recipe recipe = find_recipe(type);
    const std::optional<TypeChoice> exempt = exemption(entry, trait, recipe, false);
    return exempt ? *exempt : follow(recipe, entry, trait);
  }

  /// Plain FP8 would spoil a checkpoint's autoencoder, and the tables of noise levels beside its
  /// models.
  bool needs_more_than_a_byte(const NamedTensor& entry, const Trait& trait) const {
    const bool is_beside_a_model = trait.part == nullptr && !traits_.parts().empty() &&
                                   entry.name.find_first_of("./") == std::string::npos;
    return is_beside_a_model || is_sampling_marker(entry.name) ||
           (is_autoencoders(entry.name, trait) && !is_only_an_autoencoder_);
  }

  void check_scale_survives(const NamedTensor& entry, const Trait& trait) const {
    // diffusers applies the same scales under its own names.
    const Loader* loader = limits_.loader;
    if (loader != nullptr && loader->decodes == Decodes::listed_in_comfyuis_newer_spellings) return;
    if (scale_reach_.of(entry, trait, encodings::scaled_fp8.name) != ScaleFate::lost) return;
    const bool has_table = trait.part != nullptr && !trait.part->family->names.empty();
    fail<UsageError>(
        "scaled weights are for ComfyUI, which applies the scales only under its own names, and "
        "{} has diffusers'; pass --for diffusers if the file is for that, or {}choose another "
        "--type, such as bf16",
        tensor_label(entry.name),
        has_table ? "write a single file with --layout original, or " : "");
  }

  /// Replaces a choice that the loader cannot use with plain floats: F32, which keeps every value,
  /// or F16 if the user has asked for a lossy type anyway.
  TypeChoice within_limits(TypeChoice choice, const NamedTensor& entry, const Trait& trait) {
    const Tensor& tensor = entry.tensor;
    const DType dtype = choice.dtype.value_or(tensor.dtype());
    const bool stays_quantized = dtype == tensor.dtype() && is_quantized(tensor);
    if (limits_.loader == nullptr || (stays_quantized && !limits_.is_binding)) return choice;
    const bool is_refused = recipe_ && !choice.dtype && !knows_type(*limits_.loader, dtype);
    const bool is_judged = limits_.loader->decodes == Decodes::comfyui_formats && !choice.dtype &&
                           is_scaled_for_comfyui(tensor);
    const ScaleFate fate =
        is_judged ? scale_reach_.of(entry, trait, tensor.stored_type()) : ScaleFate::applied;
    const bool ignores_scale = fate == ScaleFate::ignored || fate == ScaleFate::misshapen;
    if (!is_refused && !ignores_scale &&
        objection(*limits_.loader, trait, dtype, tensor.shape()).empty()) {
      return choice;
    }
    ++unpacked_;
    const bool may_round = recipe_ && recipe_->quantizes() && tensor.shape().size() > 1 &&
                           trait.role != Role::parameter;
    return floating(may_round ? DType::F16 : DType::F32, "would not be unpacked");
  }

  /// What becomes of a tensor that the recipe must not quantize; nothing if it may.
  std::optional<TypeChoice> exemption(const NamedTensor& entry, const Trait& trait,
                                      const Recipe& recipe, bool by_rule) const {
    if (!recipe.quantizes()) return std::nullopt;
    const Tensor& tensor = entry.tensor;
    const Role role = trait.role;
    const bool is_scheme = recipe.scheme != nullptr;
    const auto* row = std::ranges::find(exemptions, role, &Exemption::role);
    const bool is_small = tensor.elements() <= largest_small_tensor || is_tiny_table(model_, entry);
    const bool is_overruled =
        by_rule && !is_scheme && row != exemptions.end() && row->rule_overrides;
    // The spelling with a marker is for versions of ComfyUI that scale only Linear layers.
    const bool is_chosen_table = by_rule && is_scheme && role == Role::token_embedding &&
                                 recipe.scheme != &encodings::scaled_fp8;
    TypeChoice choice;
    if (row != exemptions.end() && !is_overruled) {
      choice = floating(is_small ? DType::F32 : row->dtype, std::string(row->reason));
    } else if (is_small) {
      choice = floating(DType::F32, "small");
    } else if (trait.care != Care::none && !by_rule) {
      const DType narrow = tensor.dtype() == DType::BF16 ? DType::BF16 : DType::F16;
      choice = floating(trait.care == Care::f32 ? DType::F32 : narrow, "sensitive");
    } else if (is_scheme &&
               (!(is_linear(role) || is_chosen_table) || !entry.name.ends_with(".weight"))) {
      choice = floating(DType::F16, "not a Linear weight");
    } else if (is_scheme &&
               scale_reach_.of(entry, trait, recipe.scheme->name) == ScaleFate::ignored) {
      choice = floating(DType::F16, std::string(scale_is_ignored));
    } else {
      return std::nullopt;
    }
    // Beside a scheme any float type will do, and in GGUF unpacking a tensor gains nothing.
    const bool stays =
        is_scheme ? !is_quantized(tensor) : info(tensor.dtype()).kind == Kind::quantized;
    return stays ? TypeChoice{.reason = choice.reason} : choice;
  }

  TypeChoice follow(const Recipe& recipe, const NamedTensor& entry, Trait trait) {
    if (!recipe.quantizes()) return {recipe.base};
    ++eligible_;
    const Tensor& tensor = entry.tensor;
    if (trait.role == Role::token_embedding && !has_own_head_) trait.role = Role::head;
    TypeChoice choice = recipe.scheme != nullptr ? down_the_schemes(recipe, entry, trait)
                                                 : down_the_ladder(recipe, tensor, trait);
    if (is_quantized(tensor) && choice.dtype && choice.dtype != tensor.dtype() &&
        !choice.only_if_it_fits && !has_its_scheme(tensor, choice)) {
      ++requantized_;
    }
    return choice;
  }

  TypeChoice down_the_schemes(const Recipe& recipe, const NamedTensor& entry, const Trait& trait) {
    const Shape& shape = entry.tensor.shape();
    const auto is_misshapen = [&](const encodings::Scheme& scheme) {
      return scale_reach_.of(entry, trait, scheme.name) == ScaleFate::misshapen;
    };
    const encodings::Scheme* scheme = recipe.scheme;
    while (scheme != nullptr && (!scheme->fits(shape) || is_misshapen(*scheme))) {
      scheme = scheme->fallback;
    }
    if (scheme == recipe.scheme) return {.dtype = recipe.base, .scheme = scheme};
    const bool fits = recipe.scheme->fits(shape);
    ++(fits ? unpackable_ : fallbacks_);
    std::string reason = fits ? "ComfyUI reads its shape"
                              : fmt::format("{} does not fit {}", shape_text(shape), recipe.name);
    if (scheme != nullptr) {
      return {.dtype = recipe.base, .reason = std::move(reason), .scheme = scheme};
    }
    return is_quantized(entry.tensor) ? floating(DType::F16, reason) : TypeChoice{.reason = reason};
  }

  TypeChoice down_the_ladder(const Recipe& recipe, const Tensor& tensor, const Trait& trait) {
    const DType wanted = traits_.type_in(recipe, trait);
    const std::uint64_t row = tensor.shape().back();
    const auto fits = [&](DType dtype) { return row % info(dtype).block_elements == 0; };
    if (fits(wanted) || tensor.dtype() == wanted) {
      return {wanted, wanted == recipe.base ? "" : "mix"};
    }
    ++fallbacks_;
    const std::string reason = fmt::format("rows of {} do not fit {}", row, name_of(wanted));
    const std::optional<DType> fallback = fallback_for(wanted);
    return fallback && fits(*fallback) ? TypeChoice{fallback, reason}
                                       : floating(DType::F16, reason);
  }

  const Model& model_;
  Recognition traits_;
  ScaleReach scale_reach_;
  TypeLimits limits_;
  bool is_sized_;
  bool has_own_head_;
  bool names_a_layout_;
  bool is_only_an_autoencoder_;
  std::optional<Recipe> recipe_;
  std::vector<CompiledRule> rules_;
  std::vector<std::string> narrow_vectors_;
  std::size_t eligible_ = 0;
  std::size_t widened_vectors_ = 0;
  std::size_t fallbacks_ = 0;
  std::size_t requantized_ = 0;
  std::size_t unpacked_ = 0;
  std::size_t unpackable_ = 0;
  std::size_t unscaled_ = 0;
  std::size_t spared_ = 0;
};

}  // namespace

bool has_own_head(const Model& model) {
  const Roles roles(model);
  return std::ranges::any_of(model.tensors(), [&](const NamedTensor& entry) {
    return !entry.tied_to && roles.of(entry) == Role::head;
  });
}

bool asks_for_a_scheme(const ConvertOptions& options) {
  return names_a_scheme(options.type) ||
         std::ranges::any_of(options.rules, names_a_scheme, &Rule::type);
}

bool has_its_scheme(const Tensor& tensor, const TypeChoice& choice) {
  if (choice.scheme == nullptr || tensor.stored_type() != choice.scheme->name) return false;
  if (choice.scheme->name != encodings::fp8.name) return true;
  // Scaled FP8 has many forms under its one name. `fp8` respells a weight that has a marker.
  const Encoding& encoding = *tensor.encoding();
  return encodings::is_plain_fp8(encoding) &&
         (choice.scheme == &encodings::fp8 ||
          encodings::spelling_of(encoding) == encodings::Spelling::marker);
}

std::string_view former_type(const Tensor& tensor) {
  if (!needs_a_type(tensor)) return {};
  for (const char* type : {"int8_convrot", "w4a8", "w6a8", "nvfp4", "mxfp8", "fp8"}) {
    const std::string ending = fmt::format(" {}", find_recipe(type).scheme->name);
    if (tensor.stored_type().ends_with(ending)) return type;
  }
  return {};
}

std::string requantizing_note(std::size_t tensors) {
  return fmt::format("{} quantized a second time; the original weights would give less error",
                     counted(tensors, "tensor"));
}

std::vector<TypeChoice> choose_types(const Recognition& known, const ConvertOptions& options,
                                     const TypeLimits& limits, Notes& notes,
                                     const Context& context) {
  Chooser chooser(known, options, limits);
  std::vector<TypeChoice> choices;
  for (const NamedTensor& entry : known.model().tensors()) choices.push_back(chooser.choose(entry));
  chooser.report(notes, context);
  return choices;
}

}  // namespace weightcast
