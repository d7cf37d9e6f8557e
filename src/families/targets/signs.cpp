// docs/targets.md names the version of each program from which its signs were taken.

#include "families/targets/signs.h"

#include <algorithm>
#include <string>

namespace weightcast {
namespace {

KnownSigns make_known_signs() {
  const Names language_model{"model.layers.0.post_attention_layernorm.weight"};
  const Names language_model_with_vision{"language_model.layers.0.input_layernorm.weight"};

  // stable-diffusion.cpp looks for these under their makers' prefixes, which a GGUF of ours lacks.
  const Signs prefixed_in_sdcpp{
      {"model.x_embedder.proj1.weight"},     // HiDream-O1
      {"net.lq_proj.latent_proj.0.weight"},  // PiD
  };
  const Signs only_in_sdcpp{
      {"dual_time_embed.semantic_embedder.linear_1.weight"},  // SeFi-Image
      {"net.img_embedder.proj1.weight"},                      // MiniT2I
      {"patch_embedder.weight"},                              // LingBot-Video
  };
  // Every program for Stable Diffusion has these.
  const Signs usual_accessories{
      {"conv_first.weight"},  // ESRGAN and its relatives
      {"model.1.sub.0.RDB1.conv1.0.weight"},
      {"vision_model.encoder.layers.0.layer_norm1.weight"},  // CLIP and SigLIP with their text
                                                             // towers
      {"visual.transformer.resblocks.0.attn.in_proj_weight"},
  };
  const Signs video_autoencoders{
      {"decoder.conv_in.conv.weight", "decoder.mid.block_1.conv1.conv.weight"},  // HunyuanVideo
      {"decoder.up_blocks.0.res_blocks.0.conv1.conv.weight"},                    // LTX
      {"decoder.22.bias"},                                                       // TAEHV
      {"pre_block.attn.zero_k_bias"},           // MiniMax H3's audio
      {"vocoder.resblocks.0.convs1.0.weight"},  // LTX's audio
      {"vocoder.vocoder.resblocks.0.convs1.0.weight"},
  };
  const Names minimax_h3_autoencoder{"decoder.transformer_blocks.0.scale1"};
  const Signs more_accessories{
      // Autoencoders.
      {"decoder.conv_in.weight", "decoder.mid.block_1.conv1.weight"},
      {"decoder.conv_in_x_t.weight"},
      {"decoder.blocks.2.blocks.3.stack.5.weight"},
      {"decoder.layers.1.layers.0.beta"},
      {"decoder.layers.3.transformers.0.pre_norm.alpha"},
      {"decoder.mid_block.resnets.0.norm1.norm_layer.weight"},
      {"decoder.unpatcher3d.wavelets"},
      {"decoder.up_blocks.2.upsamplers.0.upscale_conv.weight"},
      {"geo_decoder.cross_attn_decoder.ln_1.bias"},
      {"student.dconv_encoder.proj_out.weight"},
      {"vocoder.backbone.channel_layers.0.0.bias"},
      {"vquantizer.codebook.weight"},
      // ControlNets and other patches of a denoiser.
      {"audio_proj.proj1.weight"},
      {"body.0.in_conv.weight"},
      {"controlnet_blocks.0.linear.weight"},
      {"controlnet_blocks.0.weight"},
      {"lllite_conditioning1.conv1.weight"},
      {"feature_embedder.mid_layer_norm.bias"},
      {"lora_controlnet"},
      {"style_embedding"},
      // Encoders of pictures and sound.
      {"encoder.embed_positions.weight", "encoder.conv1.weight"},
      {"encoder.layer.23.layer_scale2.lambda1"},
      {"layer.23.attention.o_proj.bias"},
      {"wav2vec2.encoder.layer_norm.bias"},
      {"feature_projection.projection.weight", "encoder.layer_norm.bias"},
  };

  return {
      .comfyui_encoders = {language_model,
                           language_model_with_vision,
                           {"layers.0.self_attn.sinks"},  // gpt-oss
                           minimax_h3_autoencoder},
      .comfyui_accessories = usual_accessories + video_autoencoders + more_accessories,
      .comfyui_renamed = {{"conv_in.weight", "down_blocks.0.resnets.0.conv1.weight"},
                          {"joint_transformer_blocks.0.attn.add_k_proj.weight"},
                          {"noise_refiner.0.attention.norm_k.weight"},
                          {"pos_embed.proj.weight", "transformer_blocks.0.attn.add_q_proj.weight"},
                          {"pos_embed.proj.bias", "adaln_single.linear.weight"},
                          {"x_embedder.weight", "transformer_blocks.0.attn.to_q.weight"}},
      .sdcpp = prefixed_in_sdcpp + only_in_sdcpp + usual_accessories + video_autoencoders +
               Signs{language_model,
                     language_model_with_vision,
                     minimax_h3_autoencoder,
                     {"token_embd.weight", "blk.0.ffn_gate.weight"}},
      .forge = usual_accessories,
      .diffusers = {{"decoder.up_blocks.0.res_blocks.0.conv1.conv.weight"}},  // LTX's autoencoder
  };
}

}  // namespace

const Names& denoiser_prefixes() {
  static const Names prefixes{"model.diffusion_model.", "model.model.", "model.", "net.", ""};
  return prefixes;
}

std::optional<std::string_view> prefix_showing(const Model& model, const Signs& signs) {
  for (const std::string_view prefix : denoiser_prefixes()) {
    const auto is_there = [&](std::string_view name) {
      return model.find(std::string(prefix).append(name)) != nullptr;
    };
    for (const Names& names : signs) {
      if (std::ranges::all_of(names, is_there)) return prefix;
    }
  }
  return std::nullopt;
}

const KnownSigns& known_signs() {
  static const KnownSigns signs = make_known_signs();
  return signs;
}

}  // namespace weightcast
