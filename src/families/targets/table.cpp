// What each program loads. docs/targets.md says how each row was checked.

#include "families/targets/target.h"

namespace weightcast {
namespace {

using enum Container;
using enum DType;

/// Globs on `Trait::name`, which keeps its prefix in a model of no known family.
const std::vector<std::string> plain_in_comfyui{
    "*cond_type_embedding.weight", "label_emb.weight", "*.label_emb.weight", "*motion_encoder.*",
    "*.moe.gate.weight", "*.ff_i.gate.weight", "*.timestep_features.weight",
    // Transposed convolutions.
    "*up_upscalers.*", "*.dconv_2x2*", "*.output_upscaling.*", "*.resize_layers.*"};

/// diffusers keeps Wan's time embedding in F32, and version 0.35 does not unpack it first.
const std::vector<std::string> plain_in_diffusers{"time_embedding.*", "*.time_embedder.*"};

std::vector<Target> make_targets() {
  const Names unets{"sd1", "sd2", "sdxl", "sdxl-refiner"};
  const Names t5s{"t5", "umt5"};
  const Names language_models = t5s + Names{"llama", "qwen2", "qwen3"};
  const Names autoencoders{"vae", "wan-vae"};
  const Names beside_flux{"flux2", "chroma"};
  const Names widely_run =
      unets + beside_flux + Names{"sd3",       "flux",       "wan",     "hunyuan-video",
                                  "ltx-video", "qwen-image", "lumina2", "z-image",
                                  "hidream",   "auraflow",   "cosmos"};
  const Names in_comfyui = widely_run + Names{"flux-like"};
  const Names in_diffusers = widely_run + autoencoders + Names{"sana"};
  const Names in_sdcpp = autoencoders + t5s + beside_flux +
                         Names{"sd1", "sd2",        "sdxl",    "sd3",  "flux", "flux-like",
                               "wan", "qwen-image", "z-image", "clip", "qwen3"};
  const Names usual_prefixes{"", "model.diffusion_model."};
  const std::vector<DType> classic{Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K};
  constexpr std::size_t longest_sdcpp_name = 159;
  const KnownSigns& signs = known_signs();

  return {
      {"comfyui",
       "ComfyUI",
       {{.container = gguf,
         .layout = "original",
         .families = in_comfyui,
         .in_either_naming = unets,
         .others = signs.comfyui_denoisers,
         .prefixes = usual_prefixes,
         .architectures = {"flux", "sd1", "sdxl", "sd3", "aura", "hidream", "cosmos", "ltxv",
                           "hyvid", "wan", "lumina2", "qwen_image"},
         .unpacks = Unpacks::layers,
         .plain_layers = plain_layers_of_comfyui(),
         .bf16_is_packed = true,
         .honours_recorded_shapes = true},
        {.container = gguf,
         .layout = "llamacpp",
         .is_for_text = true,
         .families = t5s + Names{"llama", "qwen3"},
         .prefixes = {""},
         .architectures = {"t5", "t5encoder", "llama", "qwen2vl", "qwen3", "qwen3vl", "gemma3"},
         .unpacks = Unpacks::layers,
         .bf16_is_packed = true,
         .honours_recorded_shapes = true,
         .needs_tokenizer_for = {"umt5"},
         .fixed_heads = std::pair(32, 8)},
        {.container = file,
         .layout = "original",
         .families = in_comfyui + autoencoders + language_models + Names{"clip"},
         .in_either_naming = unets + Names{"sd3", "flux", "auraflow", "z-image", "vae", "clip"},
         .others = signs.comfyui_denoisers + signs.comfyui_encoders + signs.comfyui_accessories +
                   signs.comfyui_renamed,
         .prefixes = denoiser_prefixes(),
         .takes_whole_pipelines = true,
         .decodes = Decodes::comfyui_formats}}},
      {"sdcpp",
       "stable-diffusion.cpp",
       {{.container = gguf,
         .layout = "original",
         .families = in_sdcpp,
         .in_either_naming = t5s + Names{"clip", "qwen3", "vae"},
         .others = signs.sdcpp,
         .prefixes = usual_prefixes,
         .takes_whole_pipelines = true,
         .needs_true_ranks = false,
         .is_ggml = true,
         .longest_name = longest_sdcpp_name},
        {.container = file,
         .layout = "original",
         .families = in_sdcpp,
         .in_either_naming = t5s + Names{"clip", "qwen3", "vae"},
         .others = signs.sdcpp,
         .prefixes = usual_prefixes,
         .takes_whole_pipelines = true,
         .decodes = Decodes::comfyui_int8}}},
      {"forge",
       "Forge",
       {{.container = gguf,
         .layout = "original",
         .families = {"flux", "chroma"},
         .prefixes = usual_prefixes,
         .quantized_types = classic,
         .unpacks = Unpacks::layers,
         .bf16_is_packed = true},
        {.container = gguf,
         .layout = "llamacpp",
         .is_for_text = true,
         .families = {"t5"},
         .prefixes = {""},
         .quantized_types = classic,
         .unpacks = Unpacks::layers,
         .bf16_is_packed = true},
        {.container = file,
         .layout = "original",
         .families = unets + Names{"sd3", "flux", "chroma", "vae", "clip", "t5"},
         .others = signs.forge,
         .takes_whole_pipelines = true,
         .decodes = Decodes::bitsandbytes_4bit}}},
      {"diffusers",
       "diffusers",
       {{.container = gguf,
         .layout = "diffusers",
         .families = in_diffusers,
         .in_either_naming = in_diffusers,
         .others = signs.diffusers,
         .quantized_types = classic + std::vector{IQ4_NL, IQ4_XS},
         .unpacks = Unpacks::linear_layers,
         .plain_layers = Pattern::any_glob(plain_in_diffusers),
         .bf16_is_packed = true,
         .takes_only_floats = true},
        {.container = file,
         .layout = "diffusers",
         .families = in_diffusers,
         .in_either_naming = in_diffusers,
         .others = signs.diffusers,
         .takes_whole_pipelines = true},
        {.container = folder,
         .layout = "diffusers",
         .takes_whole_pipelines = true,
         .takes_shards = true,
         .decodes = Decodes::what_the_config_names,
         .runs_decoders = true}}},
      {"transformers",
       "transformers",
       {{.container = gguf,
         .layout = "llamacpp",
         .is_for_text = true,
         .families = language_models,
         .prefixes = {""},
         .runs_decoders = true,
         .takes_only_floats = true,
         .needs_hyperparameters = true},
        {.container = folder,
         .layout = "transformers",
         .is_for_text = true,
         .families = language_models + Names{"clip"},
         .takes_shards = true,
         .decodes = Decodes::what_the_config_names,
         .runs_decoders = true}}},
      {"llamacpp",
       "llama.cpp",
       {{.container = gguf,
         .layout = "llamacpp",
         .is_for_text = true,
         .families = language_models,
         .prefixes = {""},
         .takes_shards = true,
         .decodes = Decodes::ggml_scales,
         .runs_decoders = true,
         .takes_fp8 = true,
         .wants_f32_vectors = true,
         .is_ggml = true,
         .longest_name = 63,
         .needs_hyperparameters = true,
         .needs_tokenizer_for = language_models}}},
  };
}

}  // namespace

std::span<const Target> targets() {
  static const std::vector<Target> table = make_targets();
  return table;
}

const Pattern& plain_layers_of_comfyui() {
  static const Pattern layers = Pattern::any_glob(plain_in_comfyui);
  return layers;
}

const Loader& portable_loader(Purpose purpose) {
  static const Loader image{
      .container = Container::gguf,
      .layout = "original",
      .unpacks = Unpacks::linear_layers,
      .plain_layers = Pattern::any_glob(plain_in_comfyui + plain_in_diffusers),
      .bf16_is_packed = true,
      .honours_recorded_shapes = true};
  static const Loader text{.container = Container::gguf,
                           .layout = "llamacpp",
                           .unpacks = Unpacks::layers,
                           .bf16_is_packed = true,
                           .honours_recorded_shapes = true};
  return purpose == Purpose::text ? text : image;
}

}  // namespace weightcast
