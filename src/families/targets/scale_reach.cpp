#include "families/targets/scale_reach.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include "core/text/text.h"
#include "encodings/spelling.h"

namespace weightcast {

namespace {

/// What ComfyUI asks of a scheme. Versions are the number after "0.".
struct SchemeInComfyui {
  const encodings::Scheme* scheme;
  int since;
  /// Whether the stored weight is narrower than the true one.
  bool is_packed;
  bool suits_embeddings = false;
};

/// The first version that is known to have quantized embeddings.
constexpr int embeddings_since = 33;
/// The 3- and 5-bit kinds came after every version that is known.
constexpr int unknown_version = 1000;

constexpr auto schemes_in_comfyui = std::to_array<SchemeInComfyui>({
    {&encodings::scaled_fp8, 4, false, true},
    {&encodings::nvfp4, 8, true},
    {&encodings::mxfp8, 18, false},
    {&encodings::scaled_int8, 27, false, true},
    {&encodings::int8_convrot, 27, false, true},
    {&encodings::w4a4, 28, true},
    {&encodings::w4a8, 31, true},
    {&encodings::w6a8, 38, true},
    {&encodings::w3a8, unknown_version, true},
    {&encodings::w5a8, unknown_version, true},
});

SchemeInComfyui in_comfyui(std::string_view encoding) {
  for (const SchemeInComfyui& row : schemes_in_comfyui) {
    if (row.scheme->name == encoding) return row;
  }
  return {nullptr, 0, false};
}

/// The Linear layers from whose number of inputs ComfyUI's model_detection.py takes a setting.
const Pattern& measured_layers() {
  static const Pattern layers(
      fmt::format(R"((^|\.)({})\.weight$)", fmt::join({R"(transformer_blocks\.0\.attn2\.to_k)",
                                                       R"(label_emb\.0\.0)",
                                                       R"(y_embedder\.mlp\.0)",
                                                       R"(x_embedder(\.proj\.1)?)",
                                                       "context_embedder",
                                                       "img_in",
                                                       R"(txt_in(\.input_embedder)?)",
                                                       R"(vector_in\.in_layer)",
                                                       R"(cap_embedder\.1)",
                                                       R"(input_embedder\.embedder\.0)",
                                                       "condition_proj",
                                                       R"(time_embedder\.proj_in)",
                                                       "first",
                                                       "input_proj",
                                                       R"(txtfusion\.projector)",
                                                       "cond_seq_linear",
                                                       R"(patch_embed\.(text_)?proj)",
                                                       R"(blocks\.0\.norm1\.linear)",
                                                       "ofs_embedding_linear_1",
                                                       R"(cam_dec\.fc_t)",
                                                       "latent_in",
                                                       "cond_in",
                                                       R"(extra_embedder\.0)",
                                                       R"(visual_embeddings\.in_layer)",
                                                       R"(to_(cond|global|local)_embed\.0)",
                                                       R"(transformer\.project_in)",
                                                       R"(down_blocks\.1\.0\.channelwise\.0)"},
                                                      "|")));
  return layers;
}

}  // namespace

bool suits_embeddings(std::string_view encoding) { return in_comfyui(encoding).suits_embeddings; }

std::string comfyui_version_note(const Recognition& recognition) {
  int version = 0;
  std::string_view cause;
  for (const NamedTensor& entry : recognition.model().tensors()) {
    const Encoding* encoding = entry.tensor.encoding();
    if (encoding == nullptr || encodings::spelling_of(*encoding) == encodings::Spelling::marker) {
      continue;
    }
    const bool is_embedding = recognition.of(entry).role == Role::token_embedding;
    const int since =
        std::max(in_comfyui(encoding->name).since, is_embedding ? embeddings_since : 0);
    if (since <= version) continue;
    version = since;
    cause = encoding->name;
  }
  if (version == unknown_version) return fmt::format("{} needs a ComfyUI later than 0.38", cause);
  return version == 0 ? "" : fmt::format("{} needs ComfyUI 0.{} or later", cause, version);
}

ScaleReach::ScaleReach(const Model& model, const std::vector<Part>& parts) : model_(model) {
  if (!parts.empty() && parts.front().family->purpose == Purpose::denoiser) {
    const Part& denoiser = parts.front();
    denoiser_prefix_ = denoiser.prefix;
    if (!denoiser.family->programs.empty() &&
        denoiser.side() != side_for("original", *denoiser.family)) {
      main_fate_ = ScaleFate::lost;
    }
  } else if (parts.empty() && !has_checkpoint_prefix(model) &&
             !prefix_showing(model, known_signs().comfyui_encoders)) {
    if (prefix_showing(model, known_signs().comfyui_accessories)) {
      main_fate_ = ScaleFate::ignored;
    } else if (lacks_comfyui_names(model)) {
      main_fate_ = ScaleFate::lost;
    }
  }
  if (!denoiser_prefix_) denoiser_prefix_ = prefix_of_new_denoiser(model, parts);
}

bool ScaleReach::is_built_plainly(const Part& part) const {
  const Family& family = *part.family;
  using enum Purpose;
  constexpr std::array accessories{vae, controlnet, ip_adapter, vision};
  if (std::ranges::count(accessories, family.purpose) > 0 || family.name == "clip") return true;
  // The plainly built T5s are those of Stable Audio, ACE-Step and AuraFlow, and ByT5 for glyphs.
  constexpr auto plain_t5_widths = std::to_array<std::uint64_t>({768, 1472, 2048});
  const Tensor* norm = model_.find(part.prefix + "encoder.final_layer_norm.weight");
  return norm != nullptr && std::ranges::count(plain_t5_widths, norm->elements()) > 0;
}

ScaleFate ScaleReach::of(const NamedTensor& entry, const Trait& trait,
                         std::string_view encoding) const {
  static const Pattern factor(R"([._]lora(_linear_layer)?[._](A|B|down|up|mid)\.)");
  static const Pattern text_encoder(R"(^text_encoders\.[^.]+\.transformer\.)");
  static const Pattern plain_text_encoder(R"(^text_encoders\.(\w*clip|mt5xl|pile_t5xl))");
  const std::string& name = entry.name;
  if (plain_layers_of_comfyui().found_in(trait.name) || factor.found_in(name) ||
      is_autoencoders(name, trait) || (trait.part != nullptr && is_built_plainly(*trait.part))) {
    return ScaleFate::ignored;
  }
  if (trait.role == Role::token_embedding && !suits_embeddings(encoding)) return ScaleFate::ignored;
  if (name.starts_with("text_encoders.")) {
    const bool is_plain = !text_encoder.found_in(name) || plain_text_encoder.found_in(name);
    return is_plain ? ScaleFate::ignored : ScaleFate::applied;
  }
  if (denoiser_prefix_ && !name.starts_with(*denoiser_prefix_)) return ScaleFate::ignored;
  const bool is_measured = main_fate_ == ScaleFate::applied && in_comfyui(encoding).is_packed &&
                           measured_layers().found_in(name);
  return is_measured ? ScaleFate::misshapen : main_fate_;
}

}  // namespace weightcast
