"""The models that weightcast recognises but does not rename, as their own libraries build them."""

import diffusers
import pytest
import torch
import transformers

import weightcast
from support.comfyui_facts import write_hollow

ONE = {"num_layers": 1}
ONE_OF_EACH = {"num_layers": 1, "num_single_layers": 1}
SD2 = {"cross_attention_dim": 1024, "use_linear_projection": True}
SDXL = {
    "block_out_channels": (320, 640, 1280),
    "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
    "cross_attention_dim": 2048,
    "addition_embed_type": "text_time",
    "addition_time_embed_dim": 256,
    "projection_class_embeddings_input_dim": 2816,
}
CLASS_INPUT = SD2 | {"class_embed_type": "projection"}
HUNYUAN_DIT = {"num_layers": 2, "in_channels": 4, "patch_size": 2}

DENOISERS = [
    ("CogVideoX", "CogVideoXTransformer3DModel", ONE),
    ("CogVideoX I2V", "CogVideoXTransformer3DModel", ONE | {"in_channels": 32, "patch_size_t": 2}),
    ("HunyuanDiT 1.0 or 1.1", "HunyuanDiT2DModel", HUNYUAN_DIT),
    ("HunyuanImage 2.1", "HunyuanImageTransformer2DModel", ONE_OF_EACH),
    ("Ideogram 4", "Ideogram4Transformer2DModel", ONE),
    ("JoyImage", "JoyImageEditTransformer3DModel", ONE),
    ("Kandinsky 5", "Kandinsky5Transformer3DModel", {"num_visual_blocks": 1}),
    ("LongCat-Image", "LongCatImageTransformer2DModel", ONE_OF_EACH),
    ("Lotus", "UNet2DConditionModel", CLASS_INPUT | {"projection_class_embeddings_input_dim": 4}),
    ("Mochi", "MochiTransformer3DModel", ONE),
    ("Ovis-Image", "OvisImageTransformer2DModel", ONE_OF_EACH),
    ("PixArt Alpha", "PixArtTransformer2DModel", ONE | {"caption_channels": 4096}),
    (
        "SD 2 unCLIP H",
        "UNet2DConditionModel",
        CLASS_INPUT | {"projection_class_embeddings_input_dim": 2048},
    ),
    ("SD x4 upscaler", "UNet2DConditionModel", SD2 | {"in_channels": 7, "num_class_embeds": 1000}),
    ("Stable Audio", "StableAudioDiTModel", ONE),
    ("Stable Cascade stage C", "StableCascadeUNet", {"clip_text_in_channels": 1280}),
    ("Stable Video Diffusion", "UNetSpatioTemporalConditionModel", {}),
]
ACCESSORIES = [
    ("ControlNet for SD 1", "ControlNetModel", {"cross_attention_dim": 768}),
    ("ControlNet for SD 2", "ControlNetModel", SD2),
    ("ControlNet for SDXL", "ControlNetModel", SDXL),
    ("ControlNet for SDXL (Union)", "ControlNetUnionModel", SDXL),
    ("ControlNet for SD3", "SD3ControlNetModel", ONE),
    ("ControlNet for Flux", "FluxControlNetModel", ONE_OF_EACH),
    ("ControlNet for Flux (Union)", "FluxControlNetModel", ONE_OF_EACH | {"num_mode": 10}),
    ("ControlNet for Qwen-Image", "QwenImageControlNetModel", ONE),
    (
        "ControlNet for Z-Image",
        "ZImageControlNetModel",
        {"control_layers_places": [0], "control_in_dim": 16},
    ),
    ("T2I-Adapter for SD 1", "T2IAdapter", {}),
]


def shapes_of(build):
    with torch.device("meta"):
        return {name: tensor.shape for name, tensor in build().state_dict().items()}


def in_diffusers(kind, config):
    return write_hollow("in.safetensors", shapes_of(lambda: getattr(diffusers, kind)(**config)))


def titles(path):
    return [part["title"] for part in weightcast.inspect(path)["recognised"]]


def rows(table):
    return pytest.mark.parametrize(
        ("title", "kind", "config"), table, ids=[title for title, *_ in table]
    )


@rows([*DENOISERS, *ACCESSORIES, ("TAESD", "AutoencoderTiny", {})])
def test_a_model_of_diffusers_has_its_own_title(title, kind, config):
    assert titles(in_diffusers(kind, config)) == [title]


@rows(ACCESSORIES)
def test_comfyui_takes_an_accessory_as_it_is_and_applies_no_scales(title, kind, config):
    source = in_diffusers(kind, config)
    plan = weightcast.convert(
        source, "out.safetensors", type="fp8_scaled", target="comfyui", dry_run=True
    )
    planned = {row["name"]: row["dtype"] for row in plan["tensors"]}
    assert planned == {row["name"]: "BF16" for row in weightcast.inspect(source)["tensors"]}


@pytest.mark.parametrize(
    "kind", ["AllegroTransformer3DModel", "BriaTransformer2DModel", "CogView4Transformer2DModel"]
)
def test_a_model_with_similar_names_is_not_taken_for_one_of_them(kind):
    assert titles(in_diffusers(kind, ONE)) == []


@pytest.mark.parametrize(
    ("title", "kind", "config"),
    [
        ("CLIP vision ViT-H", "CLIPVisionModelWithProjection", {"hidden_size": 1280}),
        ("CLIP vision ViT-L", "CLIPVisionModel", {"hidden_size": 1024}),
        ("SigLIP vision", "SiglipVisionModel", {"hidden_size": 1152}),
        ("SigLIP vision (2, NaFlex)", "Siglip2VisionModel", {"hidden_size": 1152}),
    ],
)
def test_an_encoder_of_pictures_gets_the_prefix_that_comfyui_looks_for(title, kind, config):
    kind = getattr(transformers, kind)
    config = kind.config_class(num_hidden_layers=1, num_attention_heads=16, **config)
    source = write_hollow("in.safetensors", shapes_of(lambda: kind(config)))
    assert titles(source) == [title]
    plan = weightcast.convert(source, "out.safetensors", target="comfyui", dry_run=True)
    names = {row["name"] for row in plan["tensors"]}
    assert "vision_model.encoder.layers.0.layer_norm1.weight" in names


@pytest.mark.parametrize(("keys", "base"), [([320, 768], "SD 1"), ([640, 2048], "SDXL")])
def test_an_ip_adapter_names_its_base(keys, base):
    shapes = {f"ip_adapter.1.to_{each}_ip.weight": keys for each in "kv"}
    shapes["image_proj.proj.weight"] = [4 * keys[1], 1024]
    assert titles(write_hollow("in.safetensors", shapes)) == [f"IP-Adapter for {base}"]


@pytest.mark.parametrize("half", ["encoder", "decoder"])
def test_half_of_taesd_is_known_by_itself(half):
    shapes = shapes_of(lambda: getattr(diffusers.AutoencoderTiny(), half).layers)
    if half == "decoder":  # The original's first layer is a clamp, which diffusers leaves out.
        numbered = ((*name.partition("."), shape) for name, shape in shapes.items())
        shapes = {f"{int(index) + 1}.{rest}": shape for index, _, rest, shape in numbered}
    assert titles(write_hollow("in.safetensors", shapes)) == [f"TAESD {half}"]


def test_a_controlnet_keeps_the_prefix_of_its_original_code():
    names = ["input_hint_block.0.weight", "zero_convs.0.0.weight", "input_blocks.0.0.weight"]
    shapes = {f"control_model.{name}": [320, 4, 3, 3] for name in names}
    source = write_hollow("in.safetensors", shapes)
    assert titles(source) == ["ControlNet for SD 1"]
    plan = weightcast.convert(source, "out.safetensors", target="comfyui", dry_run=True)
    assert {row["name"] for row in plan["tensors"]} == shapes.keys()
