"""Small models of the image families. Each denoiser takes latents and text, and returns latents."""

import torch
from torch.nn.functional import pixel_shuffle, pixel_unshuffle

from support.family_checks import Specimen
from support.libraries import randn

SIDE, WORDS, TEXT_WIDTH = 8, 6, 96
TIME = torch.tensor([0.25])


def latents(channels, seed=0):
    return randn(1, channels, SIDE, SIDE, seed=seed)


def text(width=TEXT_WIDTH):
    return randn(1, WORDS, width, seed=1)


def tokens(image, patch=2):
    return pixel_unshuffle(image, patch).flatten(2).transpose(1, 2)


def image_of(sequence, patch=2):
    side = SIDE // patch
    return pixel_shuffle(
        sequence[:, : side * side].transpose(1, 2).unflatten(2, (side, side)), patch
    )


def grid(side, axes=3):
    """The positions of an image's tokens: the second axis counts rows, and the third columns."""
    cells = [[0.0, row, column, 0.0][:axes] for row in range(side) for column in range(side)]
    return torch.tensor(cells)


def word_positions():
    return torch.tensor([[0.0, 0.0, 0.0, word] for word in range(WORDS)])


def run_qwen_image_21(model):
    slots = torch.tensor([[False] * WORDS + [True] * (SIDE * SIDE // 4)])
    output = model(tokens(latents(64), 1), text(), TIME, [[(1, SIDE, SIDE)]], slots)[0]
    return image_of(output[:, -SIDE * SIDE :], 1)


def run_z_image(model):
    return -model([latents(16).transpose(0, 1)], 1 - TIME, list(text()))[0][0].transpose(0, 1)


def run_krea2(model):
    positions = torch.cat([torch.zeros(WORDS, 3), grid(SIDE // 2)])
    layers = text(12 * model.config.text_hidden_dim).unflatten(2, (12, -1))
    return image_of(model(tokens(latents(16)), layers, TIME, positions)[0])


def run_qwen_image(model):
    """With a second image to edit, which is where the versions differ."""
    images = torch.cat([tokens(latents(16)), tokens(latents(16, seed=2))], dim=1)
    shapes = [[(1, SIDE // 2, SIDE // 2)] * 2]
    more = {"additional_t_cond": torch.tensor([0])} if model.config.use_additional_t_cond else {}
    return image_of(model(images, text(), None, TIME, shapes, **more)[0])


def run_flux2(model):
    guidance = TIME if model.config.guidance_embeds else None
    inputs = tokens(latents(128), 1), text(), TIME, grid(SIDE, 4), word_positions(), guidance
    return image_of(model(*inputs)[0], 1)


def run_flux3(model):
    inputs = tokens(latents(128), 1), text(), TIME, grid(SIDE, 4), word_positions()
    reference = tokens(latents(128, seed=2), 1), grid(SIDE, 4) + 1
    return image_of(model(*inputs, *reference, TIME / 2 if model.config.flow_map else None)[0], 1)


def run_chroma(model):
    inputs = tokens(latents(16)), text(), TIME, grid(SIDE // 2), torch.zeros(WORDS, 3)
    return image_of(model(*inputs)[0])


def run_ernie_image(model):
    return model(latents(128), 1000 * TIME, text(), torch.tensor([WORDS]))[0]


def run_lumina2(model):
    return -model(latents(16), 1 - TIME, text(), torch.ones(1, WORDS, dtype=torch.bool))[0]


def run_auraflow(model):
    return model(latents(4), text(model.config.joint_attention_dim), TIME)[0]


def run_sana(model):
    return model(latents(32), text(), 1000 * TIME, TIME if model.config.guidance_embeds else None)[
        0
    ]


def run_autoencoder(model):
    return model(randn(1, 3, 32, 32))[0]


HEADS = {"num_layers": 2, "num_attention_heads": 2, "attention_head_dim": 32}
QWEN = HEADS | {"joint_attention_dim": TEXT_WIDTH, "axes_dims_rope": (4, 14, 14)}
FLUX = HEADS | {"num_single_layers": 3, "joint_attention_dim": TEXT_WIDTH}
FLUX2 = FLUX | {"axes_dims_rope": (8, 8, 8, 8)}
Z_IMAGE = {
    "dim": 96,
    "n_layers": 3,
    "n_heads": 3,
    "n_kv_heads": 3,
    "cap_feat_dim": TEXT_WIDTH,
    "axes_dims": [8, 12, 12],
}
KREA2 = HEADS | {
    "num_key_value_heads": 1,
    "intermediate_size": 160,
    "text_hidden_dim": TEXT_WIDTH,
    "text_num_attention_heads": 3,
    "text_num_key_value_heads": 3,
    "text_intermediate_size": 128,
    "axes_dims_rope": (8, 12, 12),
}
CHROMA = FLUX | {
    "axes_dims_rope": (4, 14, 14),
    "approximator_hidden_dim": 96,
    "approximator_layers": 2,
}
ERNIE_IMAGE = {
    "hidden_size": 64,
    "num_attention_heads": 2,
    "num_layers": 2,
    "ffn_hidden_size": 160,
    "text_in_dim": TEXT_WIDTH,
    "rope_axes_dim": (8, 12, 12),
}
LUMINA2 = {
    "hidden_size": 72,
    "num_layers": 3,
    "num_attention_heads": 3,
    "num_kv_heads": 1,
    "axes_dim_rope": (8, 8, 8),
    "cap_feat_dim": TEXT_WIDTH,
}
AURAFLOW = {
    "num_mmdit_layers": 2,
    "num_single_dit_layers": 3,
    "attention_head_dim": 32,
    "num_attention_heads": 2,
    "joint_attention_dim": TEXT_WIDTH,
    "caption_projection_dim": 64,
    "pos_embed_max_size": 64,
}
SANA = HEADS | {
    "num_cross_attention_heads": 4,
    "cross_attention_head_dim": 16,
    "cross_attention_dim": 64,
    "caption_channels": TEXT_WIDTH,
}
FLUX2_VAE = {
    "down_block_types": ["DownEncoderBlock2D"] * 2,
    "up_block_types": ["UpDecoderBlock2D"] * 2,
    "block_out_channels": (64, 96),
    "decoder_block_out_channels": (32, 64),
    "layers_per_block": 1,
}
DC_AE = {
    "latent_channels": 8,
    "attention_head_dim": 16,
    "encoder_block_types": ["ResBlock", "EfficientViTBlock", "EfficientViTBlock"],
    "decoder_block_types": ["ResBlock", "ResBlock", "EfficientViTBlock"],
    "encoder_block_out_channels": (16, 32, 64),
    "decoder_block_out_channels": (16, 32, 64),
    "encoder_layers_per_block": (2, 1, 2),
    "decoder_layers_per_block": (1, 2, 1),
    "encoder_qkv_multiscales": ((), (5,), (5,)),
    "decoder_qkv_multiscales": ((), (), (5,)),
    "downsample_block_type": "conv",
    "upsample_block_type": "interpolate",
}

# diffusers' single-file loader has the widths of the published Chroma and Lumina 2 written in. It
# wants two tensors that its own Sana lacks, and it does not know Flux 2's autoencoder.
UNREAD = {"diffusers_reads_it": False}

SPECIMENS = {
    "qwen-image-2.1": Specimen(
        "qwen-image-2.1",
        "QwenImage21Transformer2DModel",
        HEADS | {"context_in_dim": TEXT_WIDTH, "mlp_ratio": 2, "axes_dims_rope": (4, 14, 14)},
        run_qwen_image_21,
    ),
    "z-image": Specimen("z-image", "ZImageTransformer2DModel", Z_IMAGE, run_z_image),
    "z-image omni": Specimen(
        "z-image", "ZImageTransformer2DModel", Z_IMAGE | {"siglip_feat_dim": 48}, run_z_image
    ),
    "krea2": Specimen("krea2", "Krea2Transformer2DModel", KREA2, run_krea2),
    "qwen-image": Specimen("qwen-image", "QwenImageTransformer2DModel", QWEN, run_qwen_image),
    "qwen-image 2511": Specimen(
        "qwen-image", "QwenImageTransformer2DModel", QWEN | {"zero_cond_t": True}, run_qwen_image
    ),
    "qwen-image layered": Specimen(
        "qwen-image",
        "QwenImageTransformer2DModel",
        QWEN | {"use_additional_t_cond": True, "use_layer3d_rope": True},
        run_qwen_image,
    ),
    "flux2": Specimen("flux2", "Flux2Transformer2DModel", FLUX2, run_flux2),
    "flux2 klein": Specimen(
        "flux2", "Flux2Transformer2DModel", FLUX2 | {"guidance_embeds": False}, run_flux2
    ),
    "flux3": Specimen("flux3", "Flux3Transformer2DModel", FLUX2, run_flux3),
    "flux3 distilled": Specimen(
        "flux3", "Flux3Transformer2DModel", FLUX2 | {"flow_map": True}, run_flux3
    ),
    "chroma": Specimen("chroma", "ChromaTransformer2DModel", CHROMA, run_chroma, **UNREAD),
    "ernie-image": Specimen(
        "ernie-image", "ErnieImageTransformer2DModel", ERNIE_IMAGE, run_ernie_image
    ),
    "lumina2": Specimen("lumina2", "Lumina2Transformer2DModel", LUMINA2, run_lumina2, **UNREAD),
    "auraflow": Specimen(
        "auraflow", "AuraFlowTransformer2DModel", AURAFLOW, run_auraflow, needs_like=True
    ),
    "sana": Specimen("sana", "SanaTransformer2DModel", SANA, run_sana, needs_like=True, **UNREAD),
    "sana sprint": Specimen(
        "sana",
        "SanaTransformer2DModel",
        SANA | {"guidance_embeds": True, "qk_norm": "rms_norm_across_heads"},
        run_sana,
        needs_like=True,
        **UNREAD,
    ),
    "flux2-vae": Specimen("flux2-vae", "AutoencoderKLFlux2", FLUX2_VAE, run_autoencoder, **UNREAD),
    "dc-ae": Specimen("dc-ae", "AutoencoderDC", DC_AE, run_autoencoder),
}
