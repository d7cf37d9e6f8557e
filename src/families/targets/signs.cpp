// docs/targets.md names the version of each program from which its signs were taken.

#include "families/targets/signs.h"

#include <algorithm>
#include <string>

namespace weightcast {
namespace {

KnownSigns make_known_signs() {
  const Names cascade{"clf.1.weight"};
  const Names ernie{"layers.0.mlp.linear_fc2.weight", "layers.0.adaLN_sa_ln.weight"};
  const Names hidream_o1{"t_embedder1.mlp.0.weight", "x_embedder.proj1.weight"};
  const Names krea2{"txtfusion.projector.weight"};
  const Names minimax_h3{"video_patch_proj.weight", "token_refiner.blocks.0.attn.qkv_proj.weight"};
  const Names mochi{"t5_yproj.weight"};
  const Names language_model{"model.layers.0.post_attention_layernorm.weight"};
  const Names language_model_with_vision{"language_model.layers.0.input_layernorm.weight"};

  const Signs in_comfyui_and_sdcpp{
      ernie,
      hidream_o1,
      krea2,
      minimax_h3,
      {"double_blocks.0.img_attn.qkv.weight", "nerf_blocks.0.norm.weight"},  // Chroma Radiance
      {"double_blocks.0.img_attn.qkv.weight", "nerf_blocks.0.norm.scale"},
      {"double_stream_layers.0.img_instruct_attn.processor.img_to_q.weight"},  // Boogu
      {"embed_image_indicator.weight", "layers.0.attention.qkv.weight"},       // Ideogram 4
      {"lq_proj.latent_proj.0.weight"},                                        // PiD
      {"transformer_blocks.0.img_mlp.w1.weight"},                              // Lens
  };
  const Signs only_in_comfyui{
      cascade,
      mochi,
      {"backbone.embeddings.patch_embeddings.projection.weight"},            // Depth Anything 3
      {"blocks.0.norm1.linear.weight"},                                      // CogVideoX
      {"blocks.31.mlp.all.proj_in_gate.weight"},                             // SeedVR2 3B
      {"blocks.35.mlp.vid.proj_out.weight"},                                 // SeedVR2 7B
      {"blocks.block0.blocks.0.block.attn.to_q.0.weight"},                   // Cosmos 1
      {"cam_out_layer.weight", "repo_layers.0.final_map.weight"},            // TripoSplat
      {"cond_layer_logits", "latent_conditioners.0.weight"},                 // MiniMax Music 3
      {"core.pixel_embedder.proj.weight"},                                   // PixelDiT
      {"detector.backbone.vision_backbone.trunk.blocks.0.attn.qkv.weight"},  // SAM 3
      {"double_blocks.0.attn.img_attn_qkv.weight"},                          // JoyImage
      {"double_blocks.0.img_attn.qkv.weight", "latent_in.weight"},           // Hunyuan3D 2
      {"encoder.lyric_encoder.layers.0.input_layernorm.weight"},             // ACE-Step 1.5
      {"encoder.pan_blocks.1.cv4.conv.weight"},                              // RT-DETR 4
      {"genre_embedder.weight"},                                             // ACE-Step
      {"img2shape.t_embedder.mlp.0.weight"},                                 // TRELLIS 2
      {"shape2txt.t_embedder.mlp.0.weight"},
      {"input_blocks.0.0.weight", "out.2.weight"},                      // SVD and other UNets
      {"mlp_t5.0.weight"},                                              // HunyuanDiT
      {"ref_image_patch_embedder.weight"},                              // OmniGen 2
      {"t_block.1.weight", "blocks.0.mlp.fc1.weight"},                  // PixArt
      {"t_embedder.mlp.2.weight", "blocks.0.attn1.k_norm.weight"},      // Hunyuan3D 2.1
      {"transformer.rotary_pos_emb.inv_freq"},                          // Stable Audio
      {"visual_transformer_blocks.0.cross_attention.key_norm.weight"},  // Kandinsky 5
  };
  // Every program for Stable Diffusion has these.
  const Signs usual_accessories{
      {"control_model.zero_convs.0.0.weight"},  // ControlNet
      {"zero_convs.0.0.weight"},
      {"controlnet_cond_embedding.conv_in.weight"},
      {"conv_first.weight"},  // ESRGAN and its relatives
      {"model.1.sub.0.RDB1.conv1.0.weight"},
      {"vision_model.encoder.layers.0.layer_norm1.weight"},  // CLIP vision, SigLIP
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
      {"taesd_decoder.1.weight"},
      {"vocoder.backbone.channel_layers.0.0.bias"},
      {"vquantizer.codebook.weight"},
      // ControlNets and other patches of a denoiser.
      {"adapter.body.0.resnets.0.block1.weight"},
      {"after_proj_list.18.bias"},
      {"audio_proj.proj1.weight"},
      {"body.0.block1.weight"},
      {"body.0.in_conv.weight"},
      {"control_all_x_embedder.2-1.weight"},
      {"control_blocks.0.after_proj.weight", "control_img_in.weight"},
      {"controlnet_blocks.0.linear.weight"},
      {"controlnet_blocks.0.weight"},
      {"controlnet_blocks.0.y_rms.weight"},
      {"controlnet_patch_embedding.weight"},
      {"lora_controlnet"},
      {"redux_down.weight"},
      {"style_embedding"},
      // Encoders of pictures and sound.
      {"encoder.embed_positions.weight", "encoder.conv1.weight"},
      {"encoder.layer.23.layer_scale2.lambda1"},
      {"layer.23.attention.o_proj.bias"},
      {"wav2vec2.encoder.layer_norm.bias"},
      {"feature_projection.projection.weight", "encoder.layer_norm.bias"},
  };

  return {
      .comfyui_denoisers = in_comfyui_and_sdcpp + only_in_comfyui,
      .comfyui_encoders = {language_model,
                           language_model_with_vision,
                           {"layers.0.self_attn.sinks"},  // gpt-oss
                           minimax_h3_autoencoder},
      .comfyui_accessories = usual_accessories + video_autoencoders + more_accessories,
      .comfyui_renamed = {Names{"adaln_single.emb.timestep_embedder.linear_1.bias",  // PixArt
                                "pos_embed.proj.bias"}},
      .sdcpp = in_comfyui_and_sdcpp + usual_accessories + video_autoencoders +
               Signs{language_model,
                     language_model_with_vision,
                     minimax_h3_autoencoder,
                     {"token_embd.weight", "blk.0.ffn_gate.weight"},
                     {"cond_type_embedding.weight", "img_in.proj.weight"},  // HunyuanVideo 1.5
                     {"audio_adaln_single.linear.weight", "patchify_proj.weight"},  // LTX-2
                     {"llm_adapter.blocks.0.cross_attn.q_proj.weight"},             // Anima
                     {"text_fusion.projector.weight"}},  // Krea 2 in diffusers' names
      .forge = usual_accessories,
      .diffusers = {cascade,
                    ernie,
                    krea2,
                    minimax_h3,
                    mochi,
                    {"control_model.zero_convs.0.0.weight"},
                    {"control_all_x_embedder.2-1.weight"},
                    {"blocks.block0.blocks.0.block.attn.to_q.0.weight"},
                    {"decoder.stages.1.op_list.0.main.conv.conv.bias"},
                    {"decoder.up_blocks.0.res_blocks.0.conv1.conv.weight"}},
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
