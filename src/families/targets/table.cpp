// How each program loads models; each family's file says which of them run it.
// docs/targets.md says how each row was checked.

#include "families/targets/target.h"

namespace weightcast {
namespace {

using enum Container;
using enum DType;

/// Globs on `Trait::name`, which keeps its prefix in a model of no known family.
const std::vector<std::string> plain_in_comfyui{
    "*cond_type_embedding.weight", "label_emb.weight", "*.label_emb.weight", "*motion_encoder.*",
    "*.moe.gate.weight", "*.ff_i.gate.weight", "*.timestep_features.weight",
    // PixelDiT's modulation, which is cut in two on loading.
    "*pixel_blocks.*.adaLN_modulation.0.weight",
    // Transposed convolutions.
    "*up_upscalers.*", "*.dconv_2x2*", "*.output_upscaling.*", "*.resize_layers.*"};

/// diffusers keeps Wan's time embedding in F32, and version 0.35 does not unpack it first.
const std::vector<std::string> plain_in_diffusers{"time_embedding.*", "*.time_embedder.*"};

std::vector<Target> make_targets() {
  const Names usual_prefixes{"", "model.diffusion_model."};
  const std::vector<DType> classic{Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K};
  constexpr std::size_t longest_sdcpp_name = 159;
  const KnownSigns& signs = known_signs();

  std::vector<Target> table{
      {"comfyui",
       "ComfyUI",
       {{.container = gguf,
         .layout = "original",
         .runs_new_denoisers = true,
         .prefixes = usual_prefixes,
         .architectures = {"aura", "cosmos", "flux", "hidream", "hyvid", "ltxv", "lumina2",
                           "qwen_image", "sd1", "sd3", "sdxl", "wan"},
         .borrowed_architecture = "flux",
         .unpacks = Unpacks::layers,
         .plain_layers = plain_layers_of_comfyui(),
         .bf16_is_packed = true,
         .honours_recorded_shapes = true},
        {.container = gguf,
         .layout = "llamacpp",
         .is_for_text = true,
         .prefixes = {""},
         .architectures = {"gemma3", "llama", "qwen2vl", "qwen3", "qwen3vl", "t5", "t5encoder"},
         .unpacks = Unpacks::layers,
         .bf16_is_packed = true,
         .honours_recorded_shapes = true,
         .fixed_heads = std::pair(32, 8)},
        {.container = file,
         .layout = "original",
         .runs_new_denoisers = true,
         .others = signs.comfyui_encoders + signs.comfyui_accessories,
         .prefixes = denoiser_prefixes(),
         .takes_whole_pipelines = true,
         .decodes = Decodes::comfyui_formats}}},
      {"sdcpp",
       "stable-diffusion.cpp",
       {{.container = gguf,
         .layout = "original",
         .others = signs.sdcpp,
         .prefixes = usual_prefixes,
         .takes_whole_pipelines = true,
         .needs_true_ranks = false,
         .is_ggml = true,
         .longest_name = longest_sdcpp_name},
        {.container = file,
         .layout = "original",
         .others = signs.sdcpp,
         .prefixes = usual_prefixes,
         .takes_whole_pipelines = true,
         .decodes = Decodes::comfyui_int8,
         .schemes = {&encodings::scaled_int8, &encodings::int8_convrot}}}},
      {"forge",
       "Forge",
       {{.container = gguf,
         .layout = "original",
         .prefixes = usual_prefixes,
         .quantized_types = classic,
         .unpacks = Unpacks::layers,
         .bf16_is_packed = true},
        {.container = gguf,
         .layout = "llamacpp",
         .is_for_text = true,
         .prefixes = {""},
         .quantized_types = classic,
         .unpacks = Unpacks::layers,
         .bf16_is_packed = true},
        {.container = file,
         .layout = "original",
         .others = signs.forge,
         .takes_whole_pipelines = true,
         .decodes = Decodes::listed_schemes,
         .schemes = {&encodings::bnb_nf4, &encodings::bnb_fp4}}}},
      {"diffusers",
       "diffusers",
       {{.container = gguf,
         .layout = "diffusers",
         .others = signs.diffusers,
         .quantized_types = classic + std::vector{IQ4_NL, IQ4_XS},
         .unpacks = Unpacks::linear_layers,
         .plain_layers = Pattern::any_glob(plain_in_diffusers),
         .bf16_is_packed = true,
         .takes_only_floats = true},
        {.container = file,
         .layout = "diffusers",
         .others = signs.diffusers,
         .takes_whole_pipelines = true,
         .decodes = Decodes::listed_in_comfyuis_newer_spellings,
         .schemes = {&encodings::fp8, &encodings::scaled_int8, &encodings::int8_convrot,
                     &encodings::mxfp8, &encodings::nvfp4, &encodings::w4a4, &encodings::w4a8,
                     &encodings::w6a8}},
        {.container = folder,
         .layout = "diffusers",
         .runs_any_family = true,
         .takes_whole_pipelines = true,
         .takes_shards = true,
         .decodes = Decodes::what_the_config_names,
         .runs_decoders = true}}},
      {"transformers",
       "transformers",
       {{.container = gguf,
         .layout = "llamacpp",
         .is_for_text = true,
         .prefixes = {""},
         .runs_decoders = true,
         .takes_only_floats = true,
         .needs_hyperparameters = true},
        {.container = folder,
         .layout = "transformers",
         .is_for_text = true,
         .takes_shards = true,
         .decodes = Decodes::what_the_config_names,
         .runs_decoders = true}}},
      {"llamacpp",
       "llama.cpp",
       {{.container = gguf,
         .layout = "llamacpp",
         .is_for_text = true,
         .prefixes = {""},
         .takes_shards = true,
         .decodes = Decodes::ggml_scales,
         .runs_decoders = true,
         .takes_fp8 = true,
         .wants_f32_vectors = true,
         .is_ggml = true,
         .longest_name = 63,
         .needs_hyperparameters = true}}},
  };
  for (Target& target : table) {
    for (Loader& loader : target.loaders) loader.target = &target;
  }
  return table;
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
