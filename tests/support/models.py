"""Small random diffusion models, built by diffusers and transformers themselves."""

import functools

import diffusers
import torch
import transformers

from support.libraries import randn

DEEP = 11  # So that block 1 and block 10 are both there.


def randomised(model, seed=0):
    """Fresh norms are all ones and fresh biases all zeros, which would hide a mix-up."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            noise = torch.randn(parameter.shape, generator=generator)
            if parameter.ndim > 1 and not name.endswith("gamma"):
                parameter.copy_(noise / parameter[0].numel() ** 0.5)
            else:
                parameter.copy_(0.1 * noise + (0 if name.endswith("bias") else 1))
    return model.eval()


def weights_of(model):
    return {name: tensor.detach().clone() for name, tensor in model.state_dict().items()}


def unet(**changes):
    config = {
        "block_out_channels": (32, 32, 64, 64),
        "cross_attention_dim": 64,
        "attention_head_dim": 8,
        "sample_size": 8,
    }
    return randomised(diffusers.UNet2DConditionModel(**config | changes))


def sd2_unet():
    return unet(use_linear_projection=True, attention_head_dim=(1, 1, 1, 1))


def sdxl_unet(**changes):
    config = {
        "block_out_channels": (32, 64, 64),
        "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
        "up_block_types": ("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        "transformer_layers_per_block": (1, 2, DEEP),
        "attention_head_dim": (1, 1, 1),
        "use_linear_projection": True,
        "addition_embed_type": "text_time",
        "addition_time_embed_dim": 256,
        "projection_class_embeddings_input_dim": 6 * 256 + 64,
        "cross_attention_dim": 128,
    }
    return unet(**config | changes)


def sd3(**changes):
    config = {
        "num_layers": DEEP,
        "attention_head_dim": 64,
        "num_attention_heads": 1,
        "caption_projection_dim": 64,
        "joint_attention_dim": 128,
        "pooled_projection_dim": 128,
        "pos_embed_max_size": 8,
        "sample_size": 8,
    }
    return randomised(diffusers.SD3Transformer2DModel(**config | changes))


def flux(**changes):
    config = {
        "num_layers": DEEP,
        "num_single_layers": DEEP,
        "attention_head_dim": 32,
        "num_attention_heads": 2,
        "joint_attention_dim": 64,
        "pooled_projection_dim": 64,
        "axes_dims_rope": (4, 14, 14),
        "guidance_embeds": True,
    }
    return randomised(diffusers.FluxTransformer2DModel(**config | changes))


def wan(**changes):
    config = {"num_layers": DEEP, "num_attention_heads": 1, "text_dim": 64, "ffn_dim": 64}
    return randomised(diffusers.WanTransformer3DModel(**config | changes))


def vae(**changes):
    config = {
        "block_out_channels": (32, 32, 64),
        "down_block_types": ("DownEncoderBlock2D",) * 3,
        "up_block_types": ("UpDecoderBlock2D",) * 3,
        "layers_per_block": 2,
    }
    return randomised(diffusers.AutoencoderKL(**config | changes))


def modern_vae():
    return vae(latent_channels=16, use_quant_conv=False, use_post_quant_conv=False)


def wan_vae():
    return randomised(diffusers.AutoencoderKLWan(base_dim=4))


def clip(kind=transformers.CLIPTextModel, seed=0, **changes):
    config = {
        "vocab_size": 99,
        "bos_token_id": 97,
        "eos_token_id": 98,
        "hidden_size": 64,
        "projection_dim": 64,
        "intermediate_size": 96,
        "num_attention_heads": 1,
        "num_hidden_layers": DEEP,
    }
    return randomised(kind(transformers.CLIPTextConfig(**config | changes)), seed)


def projecting_clip(seed=1, hidden_act="gelu"):
    return clip(transformers.CLIPTextModelWithProjection, seed, hidden_act=hidden_act)


def t5(kind=transformers.T5EncoderModel, **changes):
    config = {
        "vocab_size": 99,
        "d_model": 64,
        "d_kv": 16,
        "num_heads": 2,
        "d_ff": 96,
        "num_layers": DEEP,
        "feed_forward_proj": "gated-gelu",
    }
    return randomised(kind(kind.config_class(**config | changes)))


def umt5(**changes):
    return t5(transformers.UMT5EncoderModel, **changes)


def language_model(kind=transformers.LlamaForCausalLM, **changes):
    config = {
        "vocab_size": 512,
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": DEEP,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 256,
    }
    return randomised(kind(kind.config_class(**config | changes)))


@functools.cache
def pipeline(family):
    """Each component by name. Tests must not change them."""
    return {
        "sd1": lambda: {"unet": unet(), "vae": vae(), "text_encoder": clip()},
        "sd2": lambda: {"unet": sd2_unet(), "vae": vae(), "text_encoder": clip(hidden_act="gelu")},
        "sdxl": lambda: {
            "unet": sdxl_unet(),
            "vae": vae(),
            "text_encoder": clip(),
            "text_encoder_2": projecting_clip(),
        },
        "sd3": lambda: {
            "transformer": sd3(qk_norm="rms_norm", dual_attention_layers=(0, 1, 2)),
            "vae": modern_vae(),
            "text_encoder": projecting_clip(2, "quick_gelu"),
            "text_encoder_2": projecting_clip(),
            "text_encoder_3": t5(d_model=128),
        },
        "flux": lambda: {
            "transformer": flux(),
            "vae": modern_vae(),
            "text_encoder": clip(),
            "text_encoder_2": t5(),
        },
        "wan": lambda: {"transformer": wan(), "vae": wan_vae(), "text_encoder": umt5()},
    }[family]()


def denoiser(family):
    return next(iter(pipeline(family).values()))


def save_pipeline(family, folder, scheduler=None):
    kind, usual_scheduler = {
        "sd1": (diffusers.StableDiffusionPipeline, diffusers.DDIMScheduler),
        "sd2": (diffusers.StableDiffusionPipeline, diffusers.DDIMScheduler),
        "sdxl": (diffusers.StableDiffusionXLPipeline, diffusers.EulerDiscreteScheduler),
        "sd3": (diffusers.StableDiffusion3Pipeline, diffusers.FlowMatchEulerDiscreteScheduler),
        "flux": (diffusers.FluxPipeline, diffusers.FlowMatchEulerDiscreteScheduler),
        "wan": (diffusers.WanPipeline, diffusers.FlowMatchEulerDiscreteScheduler),
    }[family]
    absent = dict.fromkeys(kind._get_signature_keys(kind)[0])
    if kind is diffusers.StableDiffusionPipeline:
        absent |= {"safety_checker": None, "feature_extractor": None}
    parts = absent | pipeline(family) | {"scheduler": scheduler or usual_scheduler()}
    kind(**parts).save_pretrained(folder)
    return folder


def _inputs(model):
    config, kind = model.config, type(model).__name__
    if isinstance(model, transformers.PreTrainedModel):
        return {"input_ids": torch.tensor([[97, 5, 40, 7, 66, 98]])}
    if kind == "AutoencoderKL":
        return {"sample": randn(1, 3, 16, 16)}
    if kind == "AutoencoderKLWan":
        return {"sample": randn(1, 3, 5, 16, 16)}
    if kind == "UNet2DConditionModel":
        return {
            "sample": randn(1, config.in_channels, 8, 8),
            "timestep": 500,
            "encoder_hidden_states": randn(1, 5, config.cross_attention_dim),
            "added_cond_kwargs": {"text_embeds": randn(1, 64), "time_ids": randn(1, 6)},
        }
    if kind.startswith("Wan"):
        return {
            "hidden_states": randn(1, config.in_channels, 2, 4, 4),
            "timestep": torch.tensor([500]),
            "encoder_hidden_states": randn(1, 5, config.text_dim),
        }
    shared = {
        "timestep": torch.tensor([0.5]),
        "encoder_hidden_states": randn(1, 5, config.joint_attention_dim),
        "pooled_projections": randn(1, config.pooled_projection_dim),
    }
    if kind.startswith("SD3"):
        return shared | {"hidden_states": randn(1, config.in_channels, 8, 8)}
    return shared | {
        "hidden_states": randn(1, 16, config.in_channels),
        "img_ids": torch.arange(48.0).reshape(16, 3),
        "txt_ids": torch.zeros(5, 3),
        "guidance": torch.tensor([3.5]) if config.guidance_embeds else None,
    }


@torch.no_grad()
def output_of(model):
    """On fixed inputs."""
    return model(**_inputs(model))[0]
