#include "graphs/refill/libraries.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "core/text/pattern.h"

namespace weightcast::graphs {
namespace {

/// The path from a model to a weight that only its kind has.
constexpr auto library_signs = std::to_array<std::string_view>({
    // UNets and VAEs, then diffusion transformers.
    R"((?:(?:en|de)coder\.)?(?:down|up)_blocks\.0\.resnets\.0\.conv1)",
    R"(transformer_blocks\.0\.attn1?\.to_v)",
    // CLIP, BART, Whisper, Llama and their relatives.
    R"((?:(?:text|vision)_model\.)*(?:(?:en|de)coder\.)?layers\.0\.self_attn\.v_proj)",
    // T5.
    R"((?:(?:en|de)coder\.)?block\.0\.layer\.0\.SelfAttention\.v)",
    // BERT, ViT and their relatives.
    R"((?:encoder|transformer)\.layer\.0\.attention\.(?:(?:self|attention)\.value|v_lin))",
    // GPT-2.
    R"(h\.0\.attn\.c_attn)",
});

}  // namespace

LibraryModels::LibraryModels(const Graph& graph) {
  static const Pattern sign(
      fmt::format(R"(^(|.*?\.)(?:{})\.weight$)", fmt::join(library_signs, "|")));
  for (const Binding& binding : graph.bindings) {
    if (const auto groups = sign.groups_in(binding.listed.name)) {
      roots_.emplace(parent_of(groups->front()));
    }
  }
}

bool LibraryModels::contain(std::string_view module) const {
  // These stand beside a model, in the class that adds a head to it.
  static const Pattern head(R"((^|\.)(lm_head|cls\.predictions)(\.|$))");
  if (!roots_.empty() && head.found_in(module)) return true;
  while (!module.empty() && !roots_.contains(module)) module = parent_of(module);
  return roots_.contains(module);
}

bool LibraryModels::use_as_it_is(std::string_view parameter) const {
  // Gemma and Nemotron have Llama's names, and add 1 to these.
  static const Pattern may_be_offset(
      R"(((input|attn|attention|feedforward)_layernorm|[qk]_norm|(^|model\.|coder\.)norm)\.weight$)");
  return contain(parent_of(parameter)) && !may_be_offset.found_in(parameter);
}

bool is_derived_from_config(std::string_view name) {
  static const Pattern derived(
      R"((^|\.)(inv_freq|masked_bias|(attn|attention)\.bias|causal_mask|position_ids|(cos|sin)_cached|rope_freqs\.weight)$)"
      R"(|(^|\.)(loss\.logvar|model_ema\.decay)$)");
  return derived.found_in(name);
}

}  // namespace weightcast::graphs
