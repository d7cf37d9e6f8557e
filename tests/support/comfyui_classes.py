"""Builds each of ComfyUI's model classes without memory, at its published width with few blocks."""

import copy
import json
import re
from unittest.mock import patch

import torch

from support import comfyui

BLOCKS = 3


def unet(depths, multipliers=(1, 2, 4, 4), middle=None, **more):
    """`depths` has the transformer blocks of each level."""
    resnets = more.pop("resnets", 2)
    return {
        "image_size": 32,
        "in_channels": 4,
        "out_channels": 4,
        "use_spatial_transformer": True,
        "legacy": False,
        "use_temporal_resblock": False,
        "channel_mult": list(multipliers),
        "num_res_blocks": [resnets] * len(depths),
        "transformer_depth": [depth for depth in depths for _ in range(resnets)],
        "transformer_depth_output": [depth for depth in depths for _ in range(resnets + 1)],
        "transformer_depth_middle": max(depths) if middle is None else middle,
        **more,
    }


def sdxl(depths, **more):
    return unet(depths, (1, 2, 4), num_classes="sequential", **more)


def double_stream(width, **more):
    """Flux and the models that took over its blocks."""
    return {
        "hidden_size": width,
        "num_heads": width // 128,
        "depth": BLOCKS,
        "depth_single_blocks": BLOCKS,
        "mlp_ratio": 4.0,
        "axes_dim": [16, 56, 56],
        "theta": 10000,
        "qkv_bias": True,
        "in_channels": 16,
        "out_channels": 16,
        "context_in_dim": 4096,
        "vec_in_dim": 768,
        **more,
    }


def flux(**more):
    return double_stream(3072, patch_size=2, txt_ids_dims=[]) | more


def hunyuan(width, **more):
    extras = dict.fromkeys(["byt5", "meanflow", "meanflow_sum", "use_cond_type_embedding"], False)
    usual = {"patch_size": [1, 2, 2], "guidance_embed": True, "vision_in_dim": None}
    return double_stream(width, **extras, **usual) | more


def cosmos(width, **more):
    limits = {"max_img_h": 240, "max_img_w": 240, "max_frames": 128}
    patches = {"patch_spatial": 2, "patch_temporal": 1, "in_channels": 16, "out_channels": 16}
    size = {"model_channels": width, "num_heads": width // 128, "num_blocks": BLOCKS}
    return limits | patches | size | {"pos_emb_cls": "rope3d"} | more


def wan(**more):
    return {"dim": 5120, "ffn_dim": 13824, "num_heads": 40, "num_layers": BLOCKS} | more


SD = (1, 1, 1, 0)
LUMINA = {"in_channels": 16, "n_layers": BLOCKS, "qk_norm": True}
Z_IMAGE = LUMINA | {
    "dim": 3840,
    "n_heads": 30,
    "axes_dims": [32, 48, 48],
    "cap_feat_dim": 2560,
    "pad_tokens_multiple": 32,
}
CHROMA = flux(in_channels=64, in_dim=64, out_dim=3072, hidden_dim=5120, n_layers=5)
NERF = {
    "nerf_hidden_size": 64,
    "nerf_mlp_ratio": 4,
    "nerf_depth": 4,
    "nerf_max_freqs": 8,
    "nerf_tile_size": 512,
    "nerf_final_head_type": "conv",
    "nerf_embedder_dtype": None,
    "use_x0": False,
    "use_sequential_txt_ids": False,
}
HUNYUAN_15 = hunyuan(
    2048,
    in_channels=65,
    out_channels=32,
    patch_size=[1, 1, 1],
    context_in_dim=3584,
    vec_in_dim=None,
    depth_single_blocks=0,
    guidance_embed=False,
    byt5=True,
    use_cond_type_embedding=True,
)
HUNYUAN_IMAGE = hunyuan(3584, in_channels=64, out_channels=64, context_in_dim=3584)
LAYERS = {"num_layers": BLOCKS}

# Enough of a config to build a model that ComfyUI detects as the class. A class without a row takes
# its parent's.
SEEDS = {
    "SD15": unet(SD),
    "SD20": unet(SD),
    "Stable_Zero123": unet(SD),
    "LotusD": unet(SD, context_dim=1024),
    "SD21UnclipL": unet(SD, num_classes="sequential"),
    "SD21UnclipH": unet(SD, num_classes="sequential"),
    "SD_X4Upscaler": unet((0, 1, 1, 1), (1, 2, 2, 4)),
    "SVD_img2vid": unet(
        SD, num_classes="sequential", video_kernel_size=[3, 1, 1], merge_strategy="fixed"
    ),
    "SDXL": sdxl((0, 2, 10)),
    "SDXLRefiner": unet((0, 4, 4, 0), num_classes="sequential"),
    "SSD1B": sdxl((0, 2, 4), middle=-1),
    "Segmind_Vega": sdxl((0, 1, 2), middle=-1),
    "KOALA_700M": sdxl((0, 2, 5), resnets=1, middle=-2),
    "KOALA_1B": sdxl((0, 2, 6), resnets=1),
    "SD3": {
        "depth": 24,
        "input_size": None,
        "adm_in_channels": 2048,
        "num_patches": 192 * 192,
        "context_embedder_config": {
            "target": "torch.nn.Linear",
            "params": {"in_features": 4096, "out_features": 1536},
        },
    },
    "StableAudio": {"depth": BLOCKS},
    "StableAudio3": {
        "depth": BLOCKS,
        "global_cond_type": "adaLN",
        "timestep_features_type": "expo",
        "num_memory_tokens": 64,
        "local_add_cond_dim": 257,
    },
    "AuraFlow": {"n_double_layers": BLOCKS, "n_layers": 2 * BLOCKS},
    "PixArtAlpha": {"depth": BLOCKS},
    "PixArtSigma": {"depth": BLOCKS, "model_max_length": 300, "micro_condition": False},
    "HunyuanDiT": {"depth": 40, "hidden_size": 1408},
    "HunyuanDiT1": {"depth": 40, "hidden_size": 1408, "size_cond": True, "use_style_cond": True},
    "Flux": flux(),
    "LongCatImage": flux(),
    "Flux2": flux(
        in_channels=128,
        patch_size=1,
        context_in_dim=7680,
        vec_in_dim=None,
        guidance_embed=False,
        global_modulation=True,
    ),
    "Chroma": CHROMA,
    "ChromaRadiance": CHROMA | NERF | {"in_channels": 3, "patch_size": 16},
    "GenmoMochi": {
        "depth": 1,
        "qk_norm": True,
        "use_t5": True,
        "num_heads": 24,
        "hidden_size_x": 3072,
        "hidden_size_y": 1536,
        "mlp_ratio_x": 4.0,
        "mlp_ratio_y": 4.0,
        "t5_feat_dim": 4096,
        "t5_token_length": 256,
    },
    "LTXV": LAYERS,
    "MiniMaxH3": LAYERS,
    "HunyuanVideo": hunyuan(3072),
    "HunyuanVideo15": HUNYUAN_15,
    "HunyuanVideo15_SR_Distilled": HUNYUAN_15 | {"meanflow": True},
    "HunyuanImage21": HUNYUAN_IMAGE | {"patch_size": [1, 1], "byt5": True},
    "HunyuanImage21Refiner": HUNYUAN_IMAGE | {"in_channels": 128},
    "CosmosT2V": cosmos(4096),
    "CosmosT2IPredict2": cosmos(2048),
    "Anima": cosmos(2048),
    "Lumina2": LUMINA | {"dim": 2304, "n_heads": 24, "axes_dims": [32] * 3, "cap_feat_dim": 2304},
    "ZImage": Z_IMAGE,
    "ZImagePixelSpace": Z_IMAGE | {"in_channels": 3, "patch_size": 32},
    "WAN21_T2V": wan(),
    "WAN22_T2V": wan(dim=3072, ffn_dim=14336, num_heads=24, in_dim=48),
    "WAN21_Vace": wan(vace_layers=BLOCKS, vace_in_dim=96),
    "WAN22_Animate": wan(num_layers=5, in_dim=36),
    "WAN_Animate2": wan(in_dim=36),
    "Hunyuan3Dv2": {"depth": BLOCKS, "depth_single_blocks": BLOCKS},
    "Hunyuan3Dv2_1": {"depth": 21},
    "HiDream": {
        "patch_size": 2,
        "num_layers": 1,
        "num_single_layers": 1,
        "caption_channels": [4096, 4096],
    },
    "SeedVR2": {"num_layers": 32, "mlp_type": "swiglu", "norm_eps": 1e-5},
    "Boogu": LAYERS | {"num_double_stream_layers": BLOCKS},
    "MageFlow": LAYERS,
    "QwenImage": LAYERS,
    "JoyImage": LAYERS,
    "Ideogram4": LAYERS,
    "Lens": LAYERS,
    "Krea2": {"layers": BLOCKS},
    "Kandinsky5": {"num_visual_blocks": BLOCKS},
    "Kandinsky5Image": {"num_visual_blocks": BLOCKS, "axes_dims": (32, 48, 48)},
    "CogVideoX_T2V": LAYERS,
    "Trellis2": {"resolution": 64, "init_txt_model": True},
    "ACEStep15": {"num_dit_layers": BLOCKS},
    "DepthAnything3": {"has_cam_enc": True, "has_cam_dec": True},
}

# These classes have another's tensors, and ComfyUI learns of them from a file's metadata.
STATED = {
    "WAN21_CausalAR_T2V": {"causal_ar": True},
    "WAN21_FlowRVS": {"model_type": "flow_rvs"},
    "WAN_Animate2": {"model_type": "animate2"},
}


def metadata_of(name):
    return {"config": json.dumps({"transformer": STATED[name]})} if name in STATED else {}


def empty(*shape):
    return torch.empty(shape, device="meta")


def beside(name):
    """The tensors outside its denoiser by which ComfyUI tells a checkpoint of the class."""
    if name != "Stable_Zero123":
        return {}
    return {"cc_projection.weight": empty(768, 772), "cc_projection.bias": empty(768)}


def joined(tensors, parts, whole):
    """`parts` is a pattern for the ends of names, whose last group is `weight` or `bias`."""
    result = {}
    for name, tensor in tensors.items():
        name = re.sub(parts, whole, name)
        result[name] = torch.cat([result[name], tensor]) if name in result else tensor
    return result


def as_published(name, tensors):
    """Undoes the cutting and renaming that ComfyUI does to some classes' files on loading."""
    if name.startswith("Stable_Cascade"):
        tensors = joined(tensors, r"to_[qkv]\.(weight|bias)$", r"in_proj_\1")
    if name in ("PixelDiTT2I", "PiD"):
        tensors = joined(tensors, r"modulation_(?:msa|mlp)\.(weight|bias)$", r"modulation.0.\1")
    if name == "PixelDiTT2I":
        tensors = {f"core.{key}": tensor for key, tensor in tensors.items()}
    return tensors


def item(tensor):
    return 1 if tensor.is_meta else tensor.flatten().tolist()[0]


def build(config, operations=None):
    """The BaseModel of an instance of one of the classes in `comfy.supported_models`."""
    config = type(config)(copy.deepcopy(config.unet_config))
    config.set_inference_dtype(torch.bfloat16, None)
    config.custom_operations = operations
    # Some constructors load a checkpoint's other parts, and one reads a value.
    with patch("torch.nn.Module.load_state_dict"), patch("torch.Tensor.item", item):
        return config.get_model(beside(type(config).__name__), "", device=torch.device("meta"))


def stored_tensors(config):
    return as_published(type(config).__name__, build(config).diffusion_model.state_dict())


def detect(name, tensors):
    detection = comfyui.comfy().model_detection
    return detection.model_config_from_unet(tensors, "", metadata=metadata_of(name))


def config_of(model_class):
    """The config that ComfyUI itself gives a file of this class."""
    name = model_class.__name__
    seed = next((SEEDS[c.__name__] for c in model_class.__mro__ if c.__name__ in SEEDS), {})
    config = detect(
        name, stored_tensors(model_class(seed | model_class.unet_config)) | beside(name)
    )
    if type(config) is not model_class:
        raise ValueError(f"the seed of {name} is detected as {type(config).__name__}")
    return config
