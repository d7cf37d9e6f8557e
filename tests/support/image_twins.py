"""The image models that ComfyUI has, and the inputs that match those of their specimens."""

import torch

from support.comfyui_twin import Twin
from support.image_specimens import SPECIMENS, TEXT_WIDTH, TIME, WORDS, latents, text

QWEN = {"attention_head_dim": 128, "axes_dims_rope": (16, 56, 56)}
QWEN_SIZES = {"num_attention_heads": 2, "joint_attention_dim": TEXT_WIDTH}
FLUX2 = {"attention_head_dim": 128, "axes_dims_rope": (32, 32, 32, 32)}
Z_IMAGE = {
    "dim": 1152,
    "n_heads": 9,
    "n_layers": 1,
    "n_refiner_layers": 1,
    "axes_dims": [32, 48, 48],
}
Z_IMAGE_SIZES = {
    "n_heads": 9,
    "n_kv_heads": 9,
    "n_refiner_layers": 1,
    "axes_dims": [32, 48, 48],
    "axes_lens": [1536, 512, 512],
    "rope_theta": 256.0,
    "ffn_dim_multiplier": 8 / 3,
    "z_image_modulation": True,
    "time_scale": 1000.0,
    "pad_tokens_multiple": 32,
}


def run_qwen_image(model):
    image, reference = latents(16)[:, :, None], latents(16, seed=2)[:, :, None]
    return model(image, TIME, text(), ref_latents=[reference])[:, :, 0]


def run_lumina(model):
    return model(latents(16), TIME, text(), WORDS)


def run_flux2(model):
    return model(latents(128), TIME, text(), guidance=TIME)


TWINS = {
    "z-image": Twin(SPECIMENS["z-image"], "Lumina2", run_lumina, Z_IMAGE, Z_IMAGE_SIZES),
    "z-image omni": Twin(
        SPECIMENS["z-image omni"],
        "Lumina2",
        run_lumina,
        Z_IMAGE,
        Z_IMAGE_SIZES | {"siglip_feat_dim": 48},
    ),
    "krea2": Twin(
        SPECIMENS["krea2"],
        "Krea2",
        lambda model: model(latents(16), TIME, text(12 * 256)),
        {
            "attention_head_dim": 128,
            "axes_dims_rope": (32, 48, 48),
            "intermediate_size": 768,
            "text_hidden_dim": 256,
            "text_num_attention_heads": 2,
            "text_num_key_value_heads": 2,
            "text_intermediate_size": 768,
        },
        {"txtheads": 2, "txtkvheads": 2},
    ),
    **{
        name: Twin(SPECIMENS[name], "QwenImage", run_qwen_image, QWEN, QWEN_SIZES)
        for name in ("qwen-image", "qwen-image 2511", "qwen-image layered")
    },
    "flux2": Twin(SPECIMENS["flux2"], "Flux2", run_flux2, FLUX2),
    "flux2 klein": Twin(SPECIMENS["flux2 klein"], "Flux2", run_flux2, FLUX2),
    "chroma": Twin(
        SPECIMENS["chroma"],
        "Chroma",
        lambda model: model(latents(16), TIME, text(), guidance=torch.zeros(1)),
        QWEN | {"num_layers": 19, "num_single_layers": 38, "num_attention_heads": 1},
        {"out_dim": 128, "hidden_dim": 96, "n_layers": 2},
    ),
    "ernie-image": Twin(
        SPECIMENS["ernie-image"],
        "ErnieImage",
        lambda model: model(latents(128), 1000 * TIME, text()),
        sizes=SPECIMENS["ernie-image"].config,
    ),
    "lumina2": Twin(
        SPECIMENS["lumina2"],
        "Lumina2",
        run_lumina,
        {"hidden_size": 288, "axes_dim_rope": (32, 32, 32)},
        {"n_heads": 3, "n_kv_heads": 1, "axes_dims": [32, 32, 32], "axes_lens": [300, 512, 512]},
    ),
    "auraflow": Twin(
        SPECIMENS["auraflow"],
        "AuraFlow",
        lambda model: model(latents(4), TIME, text(2048)),
        {"joint_attention_dim": 2048},
        {"dim": 64, "n_heads": 2, "global_conddim": 64},
    ),
}
