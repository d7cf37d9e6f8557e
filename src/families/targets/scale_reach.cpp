#include "families/targets/scale_reach.h"

#include <algorithm>
#include <array>

namespace weightcast {
namespace {

/// Guesses by a few names, for a model that neither weightcast nor ComfyUI recognises.
bool has_diffusers_names(const Model& model) {
  static const Signs signs{{"transformer_blocks.0.attn.to_q.weight"},
                           {"transformer_blocks.0.attn1.to_q.weight"},
                           {"down_blocks.0.resnets.0.conv1.weight"}};
  return is_described_by_diffusers(model) || prefix_showing(model, signs);
}

}  // namespace

ScaleReach::ScaleReach(const Model& model, const std::vector<Part>& parts)
    : model_(model), denoiser_prefix_(prefix_showing(model, known_signs().comfyui_denoisers)) {
  if (denoiser_prefix_) return;
  if (!parts.empty() && parts.front().family->purpose == Purpose::denoiser) {
    const Part& denoiser = parts.front();
    denoiser_prefix_ = denoiser.prefix;
    if (!denoiser.family->programs.empty() &&
        denoiser.side() != side_for("original", *denoiser.family)) {
      main_fate_ = ScaleFate::lost;
    }
  } else if (has_checkpoint_prefix(model)) {
    denoiser_prefix_ = checkpoint_prefix;
  } else if (parts.empty() && !prefix_showing(model, known_signs().comfyui_encoders)) {
    if (prefix_showing(model, known_signs().comfyui_accessories)) {
      main_fate_ = ScaleFate::ignored;
    } else if (has_diffusers_names(model)) {
      main_fate_ = ScaleFate::lost;
    }
  }
}

bool ScaleReach::is_built_plainly(const Part& part) const {
  const Family& family = *part.family;
  if (family.purpose == Purpose::vae || family.name == "clip") return true;
  // The plainly built T5s are those of Stable Audio, ACE-Step and AuraFlow, and ByT5 for glyphs.
  constexpr auto plain_t5_widths = std::to_array<std::uint64_t>({768, 1472, 2048});
  const Tensor* norm = model_.find(part.prefix + "encoder.final_layer_norm.weight");
  return norm != nullptr && std::ranges::count(plain_t5_widths, norm->elements()) > 0;
}

ScaleFate ScaleReach::of(const NamedTensor& entry, const Trait& trait) const {
  static const Pattern factor(R"([._]lora(_linear_layer)?[._](A|B|down|up|mid)\.)");
  static const Pattern text_encoder(R"(^text_encoders\.[^.]+\.transformer\.)");
  static const Pattern plain_text_encoder(R"(^text_encoders\.(\w*clip|mt5xl|pile_t5xl))");
  const std::string& name = entry.name;
  if (plain_layers_of_comfyui().found_in(trait.name) || factor.found_in(name) ||
      is_autoencoders(name, trait) || (trait.part != nullptr && is_built_plainly(*trait.part))) {
    return ScaleFate::ignored;
  }
  if (name.starts_with("text_encoders.")) {
    const bool is_plain = !text_encoder.found_in(name) || plain_text_encoder.found_in(name);
    return is_plain ? ScaleFate::ignored : ScaleFate::applied;
  }
  return !denoiser_prefix_ || name.starts_with(*denoiser_prefix_) ? main_fate_ : ScaleFate::ignored;
}

}  // namespace weightcast
