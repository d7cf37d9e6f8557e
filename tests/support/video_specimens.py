"""Small models of the video families and their autoencoders. Each denoiser returns latents."""

import json
from pathlib import Path
from unittest.mock import Mock, patch

import diffusers
import torch
from diffusers.models.transformers import transformer_cosmos
from diffusers.models.transformers.transformer_wan_animate_2 import WanAnimate2KVCache
from diffusers.pipelines import ltx2
from torch.nn.functional import pixel_unshuffle

from support.family_checks import Specimen
from support.libraries import randn
from support.models import randomised

FRAMES, SIDE, WORDS, TEXT_WIDTH = 2, 4, 6, 96
TIME = torch.tensor([250.0])
MASK = torch.ones(1, WORDS)


def latents(channels, frames=FRAMES, seed=0):
    return randn(1, channels, frames, SIDE, SIDE, seed=seed)


def text(width=TEXT_WIDTH, seed=1):
    return randn(1, WORDS, width, seed=seed)


def wan_text():
    """diffusers finds the image's tokens by this length."""
    return randn(1, 512, 4096, seed=1)


def picture(width):
    return randn(1, 257, width, seed=2)


def sound(width, steps=2):
    return randn(1, steps, width, seed=3)


def faces():
    return randn(1, 3, 4, 512, 512, seed=4)


def joined(*outputs):
    return torch.cat([output.flatten() for output in outputs])


def h3_tokens(video):
    return pixel_unshuffle(video[:, :, 0], 2).flatten(2).transpose(1, 2)


def run_h3(model):
    """One frame and one step of stereo sound, placed as ComfyUI places them."""
    words = [[word, 0, 0] for word in range(WORDS)]
    cells = [[WORDS, row, column] for row in (0, 16) for column in (0, 16)]
    positions = torch.tensor(words + cells[:2] + cells).float()
    tags = torch.tensor([1] * WORDS + [2] * 2 + [0] * 4)
    rows = [torch.nonzero(tags == tag)[:, 0] for tag in (0, 2, 1)]
    inputs = h3_tokens(latents(24, 1)), sound(32), text(), 1 - TIME / 1000
    return joined(*model(*inputs, 0 * tags, tags, positions, *rows, return_dict=False))


def ltx_tokens(video):
    return video.flatten(2).transpose(1, 2)


def run_ltx_video(model):
    size = FRAMES, SIDE, SIDE
    return model(ltx_tokens(latents(32)), text(), TIME, MASK, *size, (8 / 25, 32, 32))[0]


def ltx_texts(widths):
    return [text(width, seed) for seed, width in enumerate(widths)]


def run_ltx_2(model):
    config = model.config
    widths = config.cross_attention_dim, config.audio_cross_attention_dim
    texts = ltx_texts([TEXT_WIDTH] * 2 if config.use_prompt_embeddings else widths)
    size = {"num_frames": FRAMES, "height": SIDE, "width": SIDE, "audio_num_frames": 2, "fps": 25}
    inputs = ltx_tokens(latents(32)), sound(128), *texts, TIME
    first_frame = (torch.arange(FRAMES * SIDE * SIDE) < SIDE * SIDE)[None, :, None]
    return joined(
        *model(*inputs, sigma=TIME, video_keyframes_mask=first_frame, **size, return_dict=False)
    )


def run_cosmos(model):
    inputs = latents(model.config.in_channels), TIME / 1000, text(model.config.text_embed_dim)
    if model.config.use_crossattn_projection:
        inputs = *inputs[:2], text(48)
    # The model resizes its mask with torchvision, which the tests lack. This one fits already.
    resizer = Mock(**{"functional.resize.return_value": torch.zeros(1, 1, SIDE, SIDE)})
    with patch.object(transformer_cosmos, "transforms", resizer, create=True):
        return model(*inputs)[0]


def run_hunyuan_video(model):
    pooled = text(768)[:, 0]
    return model(latents(model.config.in_channels), TIME, text(), MASK, pooled, 4 * TIME)[0]


def run_hunyuan_video_15(model):
    later = 0.4 * TIME if model.config.use_meanflow else None
    return model(latents(65), TIME, text(), MASK, later, text(1472), MASK, picture(1152))[0]


def run_wan(model):
    image = picture(1280) if model.config.image_dim else None
    return model(latents(model.config.in_channels), TIME, wan_text(), image)[0]


def run_vace(model):
    return model(latents(16), TIME, text(4096), control_hidden_states=latents(96, seed=5))[0]


def run_animate(model):
    side = model.config.motion_encoder_size
    pose, face = latents(16, 1, seed=5), faces()[..., :side, :side]
    return model(latents(36), TIME, wan_text(), picture(1280), pose, face)[0]


def run_animate_2(model):
    video, tokens = latents(36), FRAMES * SIDE * SIDE // 4
    inputs = list(video[:, :16]), TIME, list(text(4096)), list(video[:, 16:])
    grid = torch.tensor([[FRAMES, SIDE // 2, SIDE // 2]])
    return model(*inputs, WanAnimate2KVCache(2), "extract", tokens, picture(1280), grid)[0][0]


def clip(channels=3, frames=1, side=32):
    return randn(1, channels, frames, side, side)


def coder(*shape, **options):
    """Encodes a clip, and decodes it again."""

    def run(model):
        code = model.encode(clip(*shape)).latent_dist.mode()
        torch.manual_seed(0)  # Some of LTX-Video's decoders add noise.
        return joined(code, model.decode(code, **options).sample)

    return run


def run_ltx_audio_vae(model):
    return model.decode(model.encode(randn(1, 2, 8, 64)).latent_dist.mode()).sample


H3 = {
    "num_layers": 2,
    "num_attention_heads": 2,
    "attention_head_dim": 32,
    "hidden_size": 128,
    "ffn_dim": 160,
    "text_dim": TEXT_WIDTH,
    "time_embed_hidden_dim": 64,
    "time_embed_dim": 32,
    "rope_freq_dim": 4,
    "rope_theta": 500.0,
}
LTX = {
    "num_layers": 2,
    "in_channels": 32,
    "out_channels": 32,
    "attention_head_dim": 4,
    "cross_attention_dim": 128,
    "caption_channels": TEXT_WIDTH,
}
LTX_2 = LTX | {"audio_attention_head_dim": 2, "audio_cross_attention_dim": 64, "rope_type": "split"}
LTX_2_3 = LTX_2 | {
    "num_attention_heads": 4,
    "attention_head_dim": 32,
    "audio_num_attention_heads": 4,
    "audio_attention_head_dim": 16,
    "use_prompt_embeddings": False,
    **dict.fromkeys(["gated_attn", "audio_gated_attn", "perturbed_attn"], True),
    **dict.fromkeys(["cross_attn_mod", "audio_cross_attn_mod"], True),
}
LTX_2_5 = LTX_2_3 | {"ff_bias": False, "use_keyframes_abs_pos_embedding": True}
COSMOS_1 = {"num_layers": 2, "num_attention_heads": 2, "attention_head_dim": 48}
COSMOS = COSMOS_1 | {"extra_pos_embed_type": None, "rope_scale": (1.0, 4.0, 4.0)}
COSMOS_VIDEO = COSMOS | {"in_channels": 17, "rope_scale": (1.0, 3.0, 3.0)}
COSMOS_2_5 = COSMOS_VIDEO | {"use_crossattn_projection": True, "crossattn_proj_in_channels": 48}
HUNYUAN = {"num_layers": 2, "num_attention_heads": 1, "text_embed_dim": TEXT_WIDTH}
WAN = {"num_layers": 2, "num_attention_heads": 1, "ffn_dim": 160}
WAN_IMAGE = WAN | {"in_channels": 36, "image_dim": 1280, "added_kv_proj_dim": 128}
ANIMATE = WAN_IMAGE | {
    "inject_face_latents_blocks": 2,
    "motion_encoder_size": 16,
    "motion_encoder_channel_sizes": {"4": 24, "8": 16, "16": 8},
    "motion_style_dim": 32,
    "motion_encoder_dim": 48,
    "face_encoder_hidden_dim": 32,
}
ANIMATE_2 = {"num_layers": 2, "num_heads": 1, "dim": 128, "ffn_dim": 160}


def denoiser(family, kind, config, run, **options):
    return Specimen(family, f"{kind}Transformer3DModel", config, run, **options)


# diffusers has no single-file converter for these, or one that misses some of their names.
UNREAD = {"diffusers_reads_it": False}
DENOISERS = {
    "minimax-h3": denoiser("minimax-h3", "MiniMaxH3", H3, run_h3),
    "ltx-video": denoiser("ltx-video", "LTXVideo", LTX, run_ltx_video),
    "ltx-2": denoiser("ltx-2", "LTX2Video", LTX_2, run_ltx_2),
    "ltx-2.3": denoiser("ltx-2", "LTX2Video", LTX_2_3, run_ltx_2, **UNREAD),
    "ltx-2.5": denoiser("ltx-2", "LTX2Video", LTX_2_5, run_ltx_2, **UNREAD),
    "cosmos-1": denoiser("cosmos-1", "Cosmos", COSMOS_1, run_cosmos, **UNREAD),
    "cosmos": denoiser("cosmos", "Cosmos", COSMOS, run_cosmos),
    "cosmos video": denoiser("cosmos", "Cosmos", COSMOS_VIDEO, run_cosmos),
    "cosmos-2.5": denoiser("cosmos-2.5", "Cosmos", COSMOS_2_5, run_cosmos),
    "hunyuan-video": denoiser(
        "hunyuan-video",
        "HunyuanVideo",
        HUNYUAN | {"num_single_layers": 2},
        run_hunyuan_video,
        **UNREAD,  # Its single blocks must be 3072 wide.
    ),
    "hunyuan-video without single blocks": denoiser(
        "hunyuan-video", "HunyuanVideo", HUNYUAN | {"num_single_layers": 0}, run_hunyuan_video
    ),
    "hunyuan-video-1.5": denoiser(
        "hunyuan-video-1.5",
        "HunyuanVideo15",
        HUNYUAN | {"use_meanflow": True},
        run_hunyuan_video_15,
        **UNREAD,
    ),
    "wan": denoiser("wan", "Wan", WAN_IMAGE, run_wan),
    "wan vace": denoiser("wan", "WanVACE", WAN | {"vace_layers": [0, 1]}, run_vace),
    "wan-animate": denoiser("wan-animate", "WanAnimate", ANIMATE, run_animate, **UNREAD),
    "wan-animate-2": denoiser("wan-animate-2", "WanAnimate2", ANIMATE_2, run_animate_2),
}

WAN_VAE = {"base_dim": 4, "num_res_blocks": 1}
WAN_2_2_VAE = WAN_VAE | {
    "decoder_base_dim": 8,
    "z_dim": 48,
    "is_residual": True,
    "in_channels": 12,
    "out_channels": 12,
    "patch_size": 2,
}
H3_VAE = {
    "block_out_channels": (32, 32, 32, 32, 32, 64),
    "layers_per_block": 1,
    "decoder_num_layers": 2,
    "decoder_num_attention_heads": 2,
}
LTX_VAE = {"latent_channels": 8, "layers_per_block": (1, 2, 1, 1, 2), "decoder_causal": False}
LTX_0_9_VAE = LTX_VAE | {
    "block_out_channels": (8, 16, 32, 32),
    "decoder_block_out_channels": (8, 16, 32, 32),
    "decoder_layers_per_block": (2, 1, 1, 1, 2),
}
LTX_DECODER = {
    "decoder_block_out_channels": (16, 32, 64),
    "decoder_layers_per_block": (1, 2, 1, 1),
    "decoder_spatio_temporal_scaling": (True,) * 3,
    "upsample_residual": (True,) * 3,
    "upsample_factor": (2,) * 3,
}
LTX_0_9_1_VAE = LTX_0_9_VAE | LTX_DECODER | {"timestep_conditioning": True}
LTX_0_9_1_VAE |= {"decoder_inject_noise": (True, True, True, False)}
LTX_0_9_5_VAE = LTX_0_9_1_VAE | {
    "block_out_channels": (8, 16, 32, 64, 128),
    "down_block_types": ("LTXVideo095DownBlock3D",) * 4,
    "spatio_temporal_scaling": (True,) * 4,
    "downsample_type": ("spatial", "temporal", "spatiotemporal", "spatiotemporal"),
    "decoder_inject_noise": (False,) * 4,
}
LTX_2_VAE = LTX_VAE | LTX_DECODER | {"block_out_channels": (16, 32, 64, 128)}
LTX_2_3_VAE = LTX_VAE | {
    "block_out_channels": (16, 32, 64, 64),
    "decoder_block_out_channels": (16, 32, 32, 64),
    "decoder_layers_per_block": (2, 1, 1, 1, 2),
    "decoder_spatio_temporal_scaling": True,
    "decoder_inject_noise": False,
    "upsample_type": ("spatiotemporal", "spatiotemporal", "temporal", "spatial"),
    "upsample_residual": False,
    "upsample_factor": (2, 2, 1, 2),
    "decoder_spatial_padding_mode": "zeros",
}
COSMOS_VAE = {
    "encoder_block_out_channels": (8, 16, 32, 32),
    "decode_block_out_channels": (16, 32, 32, 32),
}
run_ltx_vae, run_timed_ltx_vae = coder(3, 9, 64), coder(3, 9, 64, temb=torch.tensor([0.05]))


def autoencoder(family, kind, config, run, diffusers_reads_it=False):
    return Specimen(family, f"AutoencoderKL{kind}", config, run, diffusers_reads_it)


AUTOENCODERS = {
    "wan 2.1": autoencoder("wan-vae", "Wan", {"base_dim": 4}, coder(3, 5), True),
    "wan 2.2": autoencoder("wan-vae", "Wan", WAN_2_2_VAE, coder(3, 5)),
    "qwen-image layered": autoencoder(
        "wan-vae", "QwenImage", WAN_VAE | {"input_channels": 4}, coder(4)
    ),
    "qwen-image 2.1": autoencoder(
        "qwen-image-2.1-vae", "QwenImage21", WAN_VAE | {"decoder_base_dim": 6}, coder(4)
    ),
    "minimax-h3": autoencoder("minimax-h3-vae", "MiniMaxH3", H3_VAE, coder(3, 22)),
    "ltx-video 0.9": autoencoder("ltx-video-vae", "LTXVideo", LTX_0_9_VAE, run_ltx_vae),
    "ltx-video 0.9.1": autoencoder("ltx-video-vae", "LTXVideo", LTX_0_9_1_VAE, run_timed_ltx_vae),
    "ltx-video 0.9.5": autoencoder("ltx-video-vae", "LTXVideo", LTX_0_9_5_VAE, run_timed_ltx_vae),
    "ltx-2": autoencoder("ltx-2-vae", "LTX2Video", LTX_2_VAE, run_ltx_vae, True),
    "ltx-2.3": autoencoder("ltx-2-vae", "LTX2Video", LTX_2_3_VAE, run_ltx_vae),
    "ltx-2 audio": autoencoder(
        "ltx-2-audio-vae",
        "LTX2Audio",
        {"base_channels": 8, "num_res_blocks": 1},
        run_ltx_audio_vae,
    ),
    "hunyuan-video": autoencoder(
        "hunyuan-video-vae",
        "HunyuanVideo",
        {"block_out_channels": (32, 32, 32, 64), "layers_per_block": 1},
        coder(3, 5, 16),
    ),
    "hunyuan-video 1.5": autoencoder(
        "hunyuan-video-1.5-vae",
        "HunyuanVideo15",
        {"block_out_channels": (16, 32, 32, 64, 64), "layers_per_block": 1},
        coder(3, 5),
    ),
    "cosmos": autoencoder("cosmos-vae", "Cosmos", COSMOS_VAE, coder(3, 9)),
}
SPECIMENS = DENOISERS | {f"{name} vae": specimen for name, specimen in AUTOENCODERS.items()}


def anima():
    sizes = dict.fromkeys(["source_dim", "target_dim", "model_dim"], 64)
    conditioner = diffusers.AnimaTextConditioner(
        **sizes, num_layers=1, num_attention_heads=2, target_vocab_size=50
    )
    return {"transformer": SPECIMENS["cosmos"].model, "text_conditioner": randomised(conditioner)}


def ltx_2_components(version):
    connectors = {"caption_channels": TEXT_WIDTH, "rope_type": "split"}
    for stream, size in (("video", 32), ("audio", 16)):
        connectors |= {
            f"{stream}_connector_num_layers": 1,
            f"{stream}_connector_num_attention_heads": 4,
            f"{stream}_connector_attention_head_dim": TEXT_WIDTH // 4
            if version == "ltx-2"
            else size,
            f"{stream}_gated_attn": version != "ltx-2",
        }
    if version == "ltx-2":
        others = {"vocoder": ltx2.LTX2Vocoder(hidden_channels=32)}
    else:
        connectors |= {"per_modality_projections": True, "proj_bias": True}
        connectors |= {"video_hidden_dim": 128, "audio_hidden_dim": 64}
        others = {
            "vocoder": ltx2.LTX2VocoderWithBWE(hidden_channels=64, bwe_hidden_channels=32),
            "duration_head": ltx2.LTX2DurationHead(128, 64, 16),
        }
    others["connectors"] = diffusers.LTX2TextConnectors(**connectors)
    return {name: randomised(model) for name, model in others.items()} | {
        "transformer": SPECIMENS[version].model,
        "vae": SPECIMENS[f"{version} vae"].model,
        "audio_vae": SPECIMENS["ltx-2 audio vae"].model,
    }


def save_pipeline(components, index="model_index.json"):
    for name, model in components.items():
        model.save_pretrained(f"pipeline/{name}")
    entries = {name: ["diffusers", type(model).__name__] for name, model in components.items()}
    Path("pipeline", index).write_text(json.dumps(entries))
    return "pipeline"
