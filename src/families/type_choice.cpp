#include "families/type_choice.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/pattern.h"
#include "core/text.h"

namespace weightcast {
namespace {

constexpr std::uint64_t largest_small_tensor = 1024;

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

bool is_quantized(const Tensor& tensor) {
  return tensor.encoding() != nullptr || info(tensor.dtype()).kind == Kind::quantized;
}

TypeChoice floating(DType dtype, std::string reason) {
  return {.dtype = dtype, .reason = std::move(reason), .only_if_it_fits = dtype == DType::F16};
}

class Chooser {
 public:
  Chooser(const Model& model, const ConvertOptions& options, bool f32_vectors)
      : roles_(model), f32_vectors_(f32_vectors) {
    if (!options.type.empty()) recipe_ = find_recipe(options.type);
    for (const Rule& rule : options.rules) {
      const bool keeps = lowercase(rule.type) == "keep";
      rules_.push_back({rule.pattern, Pattern(rule.pattern),
                        keeps ? std::nullopt : std::optional(find_recipe(rule.type))});
    }
    has_own_head_ = std::ranges::any_of(model.tensors(), [&](const NamedTensor& entry) {
      return !entry.tied_to && roles_.of(entry) == Role::head;
    });
  }

  TypeChoice choose(const NamedTensor& entry) {
    const Tensor& tensor = entry.tensor;
    const DTypeInfo& type = info(tensor.dtype());
    if (type.kind != Kind::floating && type.kind != Kind::quantized) {
      return {.reason = recipe_ ? "never cast" : ""};
    }
    const Role role = roles_.of(entry);
    // With no head of its own, a model reads its output through the embedding, or is an encoder.
    const bool serves_as_head = role == Role::token_embedding && !has_own_head_;

    for (CompiledRule& rule : rules_) {
      if (!rule.pattern.found_in(entry.name)) continue;
      if (rule.recipe && exemption(entry, role, *rule.recipe, true)) continue;
      rule.used = true;
      TypeChoice choice = rule.recipe
                              ? follow(*rule.recipe, tensor, serves_as_head ? Role::head : role)
                              : TypeChoice();
      choice.by_rule = true;
      if (f32_vectors_ && role == Role::vector && choice.dtype &&
          info(*choice.dtype).block_bytes < 4) {
        narrow_vectors_.push_back(entry.name);
      }
      choice.reason =
          "rule " + quote(rule.text) + (choice.reason.empty() ? "" : "; " + choice.reason);
      return choice;
    }
    const DTypeInfo& asked = recipe_ ? info(recipe_->base) : type;
    if (f32_vectors_ && asked.kind == Kind::floating && asked.block_bytes < 4) {
      const auto* row = std::ranges::find(exemptions, role, &Exemption::role);
      if (row != exemptions.end() && row->dtype == DType::F32 &&
          (recipe_ || role == Role::vector)) {
        ++widened_vectors_;
        return {DType::F32, std::string(row->reason)};
      }
    }
    if (!recipe_) return {};
    if (std::optional<TypeChoice> exempt = exemption(entry, role, *recipe_, false)) return *exempt;
    return follow(*recipe_, tensor, serves_as_head ? Role::head : role);
  }

  void report(std::vector<std::string>& notes, const Context& context) const {
    if (widened_vectors_ > 0) {
      notes.push_back(fmt::format(
          "{} written as F32, which GGUF's consumers need for norms, biases and the like",
          counted(widened_vectors_, "tensor")));
    }
    if (fallbacks_ > 0) {
      notes.push_back(fmt::format(
          "{} given a wider type, because rows do not fill the blocks of the one asked for",
          counted(fallbacks_, "tensor")));
    }
    if (requantized_ > 0) {
      notes.push_back(
          fmt::format("{} quantized a second time; the original weights would give less error",
                      counted(requantized_, "tensor")));
    }
    if (recipe_ && recipe_->quantizes() && eligible_ == 0) {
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

  /// What becomes of a tensor that the recipe must not quantize; nothing if it may.
  static std::optional<TypeChoice> exemption(const NamedTensor& entry, Role role,
                                             const Recipe& recipe, bool by_rule) {
    if (!recipe.quantizes()) return std::nullopt;
    const Tensor& tensor = entry.tensor;
    const auto* row = std::ranges::find(exemptions, role, &Exemption::role);
    const bool is_small = tensor.elements() <= largest_small_tensor;
    const bool is_overruled =
        by_rule && !recipe.is_scaled && row != exemptions.end() && row->rule_overrides;
    TypeChoice choice;
    if (row != exemptions.end() && !is_overruled) {
      choice = floating(is_small ? DType::F32 : row->dtype, std::string(row->reason));
    } else if (is_small) {
      choice = floating(DType::F32, "small");
    } else if (recipe.is_scaled && (!is_linear(role) || !entry.name.ends_with(".weight"))) {
      // ComfyUI applies the scale in Linear layers only, and would ignore it anywhere else.
      choice = floating(DType::F16, "not a Linear weight");
    } else {
      return std::nullopt;
    }
    // Beside scaled FP8 any float type will do, and in GGUF unpacking a tensor gains nothing.
    const bool stays =
        recipe.is_scaled ? !is_quantized(tensor) : info(tensor.dtype()).kind == Kind::quantized;
    return stays ? TypeChoice{.reason = choice.reason} : choice;
  }

  TypeChoice follow(const Recipe& recipe, const Tensor& tensor, Role role) {
    if (!recipe.quantizes()) return {recipe.base};
    ++eligible_;
    TypeChoice choice = recipe.is_scaled ? TypeChoice{.dtype = recipe.base, .is_scaled = true}
                                         : down_the_ladder(recipe, tensor, role);
    if (is_quantized(tensor) && choice.dtype && choice.dtype != tensor.dtype() &&
        !choice.only_if_it_fits) {
      ++requantized_;
    }
    return choice;
  }

  TypeChoice down_the_ladder(const Recipe& recipe, const Tensor& tensor, Role role) {
    const DType wanted = recipe.type_for(role);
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

  Roles roles_;
  bool f32_vectors_;
  bool has_own_head_ = false;
  std::optional<Recipe> recipe_;
  std::vector<CompiledRule> rules_;
  std::vector<std::string> narrow_vectors_;
  std::size_t eligible_ = 0;
  std::size_t widened_vectors_ = 0;
  std::size_t fallbacks_ = 0;
  std::size_t requantized_ = 0;
};

}  // namespace

std::vector<TypeChoice> choose_types(const Model& model, const ConvertOptions& options,
                                     bool f32_vectors, std::vector<std::string>& notes,
                                     const Context& context) {
  Chooser chooser(model, options, f32_vectors);
  std::vector<TypeChoice> choices;
  for (const NamedTensor& entry : model.tensors()) choices.push_back(chooser.choose(entry));
  chooser.report(notes, context);
  return choices;
}

}  // namespace weightcast
