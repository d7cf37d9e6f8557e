"""Runs small quantized models in ComfyUI, of the classes that weightcast only recognises.

The recorded facts say which layers can unpack. Only a forward pass shows a class that reads a
weight, or its type, past the layer.
"""

from unittest.mock import patch

import pytest
import torch

from support import comfyui
from support import comfyui_classes as classes
from support.command import convert
from support.libraries import randn, relative_error, save

WIDTH = 256
PICTURE, VIDEO, SHAPE = (1, 16, 8, 8), (1, 16, 1, 8, 8), (1, 64, 12)
TOKENS = 6
FLUX = {"hidden_size": WIDTH, "num_heads": 2, "depth": 2, "depth_single_blocks": 2}
OMNIGEN = {"hidden_size": WIDTH, "num_attention_heads": 2, "num_kv_heads": 1, "num_layers": 2}
OMNIGEN |= {"axes_dim_rope": (32, 48, 48)}

# What makes the class small, the shape of its input, the width of its text, and other arguments.
SMALL = {
    "Boogu": (OMNIGEN | {"num_double_stream_layers": 1}, PICTURE, 4096, {"num_tokens": TOKENS}),
    "ChromaRadiance": (
        FLUX | {"out_dim": WIDTH, "hidden_dim": WIDTH},
        (1, 3, 32, 32),
        4096,
        {"guidance": torch.zeros(1)},
    ),
    "CogVideoX_T2V": ({"num_attention_heads": 4}, VIDEO, 4096, {}),
    "HunyuanImage21": (FLUX, (1, 64, 4, 4), 3584, {"guidance": torch.ones(1)}),
    "Hunyuan3Dv2": ({"hidden_size": WIDTH}, SHAPE, 1536, {}),
    "Hunyuan3Dv2_1": ({"hidden_size": WIDTH, "depth": 3, "num_moe_layers": 1}, SHAPE, 1024, {}),
    "Ideogram4": (
        {"num_attention_heads": 1, "intermediate_size": WIDTH, "llm_features_dim": 512},
        (1, 128, 4, 4),
        512,
        {},
    ),
    "JoyImage": ({"hidden_size": WIDTH, "num_attention_heads": 2}, VIDEO, 4096, {}),
    "Kandinsky5": (
        {"model_dim": WIDTH, "ff_dim": WIDTH, "visual_embed_dim": 64},
        VIDEO,
        3584,
        {"y": randn(1, 768)},
    ),
    "Lens": ({"num_attention_heads": 4}, (1, 128, 4, 4), 4 * 2880, {}),
    "LongCatImage": (FLUX, PICTURE, 3584, {}),
    "MageFlow": ({"num_attention_heads": 2}, (1, 128, 4, 4), 2560, {}),
    "Omnigen2": (OMNIGEN, PICTURE, 2048, {"num_tokens": TOKENS}),
    "PixArtSigma": ({"hidden_size": WIDTH}, (1, 4, 64, 64), 4096, {}),
    "ZImagePixelSpace": (
        {"dim": WIDTH, "n_heads": 2, "n_kv_heads": 2, "decoder_hidden_size": WIDTH},
        (1, 3, 64, 64),
        2560,
        {"num_tokens": TOKENS},
    ),
}


def small_config(name):
    model_class = getattr(comfyui.comfy().supported_models, name)
    return classes.config_of(model_class).unet_config | SMALL[name][0]


def random_weights(name, config):
    model_class = getattr(comfyui.comfy().supported_models, name)
    torch.manual_seed(0)

    def draw(key, shape):
        if len(shape) > 1:
            return torch.randn(shape) / shape[1:].numel() ** 0.5
        return 0.1 * torch.randn(shape) + (0 if key.endswith("bias") else 1)

    with patch.object(model_class, "unet_extra_config", {}):
        tensors = classes.stored_tensors(model_class(config))
    return {key: draw(key, tensor.shape).bfloat16() for key, tensor in tensors.items()}


@torch.no_grad()
def output(name, config, path):
    """Detection writes the published sizes in, so it is told the small ones."""
    comfy = comfyui.comfy()
    with (
        patch.object(comfy.model_detection, "detect_unet_config", return_value=config),
        patch.object(getattr(comfy.supported_models, name), "unet_extra_config", {}),
    ):
        patcher = comfyui.load_denoiser(path)
    comfy.model_management.load_models_gpu([patcher])
    _, shape, text_width, more = SMALL[name]
    torch.manual_seed(1)
    inputs = torch.randn(shape), torch.tensor([0.5]), torch.randn(1, TOKENS, text_width)
    return torch.Tensor(patcher.model.diffusion_model(*inputs, **more)).float()


@pytest.mark.parametrize("name", SMALL)
def test_a_quantized_model_computes_what_its_source_does(name, record_property):
    config = small_config(name)
    source = save(random_weights(name, config), "source.safetensors")
    expected = output(name, config, source)
    for path, dtype, tolerance in [
        ("bf16.gguf", "bf16", 0.002),
        ("q8_0.gguf", "q8_0", 0.05),
        ("fp8.safetensors", "fp8_scaled", 0.2),
        ("int8.safetensors", "int8_convrot", 0.1),
    ]:
        convert(source, path, "--type", dtype, "--for", "comfyui")
        error = relative_error(output(name, config, path), expected)
        record_property(dtype, error)
        assert error < tolerance
        assert error > 0 or dtype == "bf16"
