#include "encodings/methods.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"

namespace weightcast::encodings {
namespace {

/// A quant_method and the options of it that are understood. `options` is a regular expression that
/// matches a name, or `name=JSON` where only some values are understood. Most options concern how
/// the model was made or is run, and leave the stored weights' meaning alone.
struct Method {
  std::string_view name;
  std::string_view options;
};

constexpr std::string_view options_of_all =
    "quant_method|modules_to_(not_)?convert|ignore|ignored_layers|exclude_modules|compute_dtype|"
    "pre_quantized|kv_cache_scheme";

constexpr auto methods = std::to_array<Method>({
    {"", "weight_block_size|_?load_in_[48]bit|bnb_4bit_.*|llm_int8_.*"},
    {"bitsandbytes", "_?load_in_[48]bit|bnb_4bit_.*|llm_int8_.*"},
    {"fp8", R"(weight_block_size|activation_scheme|fmt|scale_fmt|dequantize|weight_per_tensor|)"
            R"(act_per_tensor|expert_dtype="fp8")"},
    {"fbgemm_fp8", "activation_scale_ub"},
    {"compressed-tensors",
     R"re(format="((float|int|naive)-quantized|mixed-precision)"|config_groups|version|)re"
     R"(quantization_status|global_compression_ratio|sparsity_config=.*"format":"dense".*)"},
    {"modelopt",
     R"(quant_algo="FP8(_PER_CHANNEL_PER_TOKEN)?"|config_groups|producer|kv_cache_quant_algo)"},
    {"sdnq",
     "weights_dtype(_order)?|modules_(dtype_dict|quant_config|to_not_use_matmul)|"
     "quant_(conv|embedding)|(hadamard_)?group_size|use_(svd|hadamard)|svd_(rank|steps)|"
     "codebook_steps|use_quantized_matmul(_conv)?|"
     "quantized_matmul_dtype|use_(static|dynamic)_quantization|dynamic_loss_.*|dequantize_fp32|"
     "use_stochastic_rounding|use_grad_ckpt|non_blocking|add_skip_keys|minimum_allowed_.*|"
     "(quantization|return)_device|is_(integer|unsigned)|sdnq_version|"
     R"re((scale|zero_point)_dtype="none")re"},
    {"bfl", ""},
    {"comfy", ""},
    {"gguf", ""},
});

constexpr std::string_view options_of_comfyui =
    "format|params|convrot|convrot_groupsize|group_size|linear_dtype|full_precision_.*|"
    "orig_dtype|orig_shape|per_row|per_channel|num_experts";

/// The first option that is switched on and not among those `understood`.
std::string unknown_option(const Json& settings, const Pattern& understood) {
  if (!settings.is_object()) return {};
  for (const auto& [name, value] : settings.items()) {
    const bool is_off = value.empty() || value == false;
    if (is_off || understood.found_in(name)) continue;
    const std::string setting = name + "=" + dump_json(value);
    if (!understood.found_in(setting)) return quote(setting);
  }
  return {};
}

}  // namespace

Json quantization_config_in(const Json& config) {
  for (const Json* found : {&field_of(config, "quantization_config"),
                            &field_of(field_of(config, "text_config"), "quantization_config"),
                            &field_of(config, "compression_config")}) {
    if (found->is_object()) return *found;
  }
  return {};
}

std::string method_of(const Json& quantization) {
  const Json& name = field_of(quantization, "quant_method");
  if (name.is_null()) return {};
  return name.is_string() ? lowercase(name.get<std::string>()) : dump_json(name);
}

std::string unknown_in_config(const Json& quantization) {
  if (quantization.empty()) return {};
  const std::string name = method_of(quantization);
  std::string label = name.empty() ? "a quantization_config" : "the quant_method " + quote(name);
  const auto* method = std::ranges::find(methods, name, &Method::name);
  if (method == methods.end()) return label;
  const std::string option = unknown_option(
      quantization, Pattern(fmt::format("^({}|{})$", options_of_all, method->options)));
  return option.empty() ? "" : fmt::format("{} with {}", label, option);
}

std::string unknown_in_description(const Json& description) {
  static const Pattern understood(fmt::format("^({})$", options_of_comfyui));
  std::string option = unknown_option(description, understood);
  if (option.empty()) option = unknown_option(field_of(description, "params"), understood);
  return option.empty() ? "" : "ComfyUI's setting " + option;
}

}  // namespace weightcast::encodings
