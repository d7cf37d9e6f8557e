"""ComfyUI loads small models in each native format, and computes with their weights."""

import functools
from unittest.mock import patch

import pytest
import torch

from support import comfyui, comfyui_classes
from support.command import convert
from support.libraries import load, randn, relative_error, save

# The error that each format has in a weight.
ERRORS = {
    "int8_convrot": 0.009,
    "fp8": 0.027,
    "mxfp8": 0.027,
    "w6a8": 0.02,
    "w4a8": 0.07,
    "nvfp4": 0.085,
}
STEP = torch.tensor([0.5])
NARROW = {"hidden_size": 256, "num_heads": 2, "context_in_dim": 256}
NARROW_Z = {"dim": 256, "n_heads": 2, "n_kv_heads": 2, "cap_feat_dim": 256}
NARROW_UNET = {"model_channels": 64, "transformer_depth": [0, 0, 1, 1, 1, 1]}
SHALLOW = {"transformer_depth_output": [0, 0, 0, 1, 1, 1, 1, 1, 1], "transformer_depth_middle": 1}

# For each class, the settings that make it small, and its inputs.
DENOISERS = {
    "Flux2": (NARROW, lambda m: m(randn(1, 128, 4, 4), STEP, randn(1, 6, 256))),
    "ZImage": (NARROW_Z, lambda m: m(randn(1, 16, 8, 8), STEP, randn(1, 6, 256), 6)),
    "WAN22_T2V": (
        {"dim": 256, "ffn_dim": 512, "num_heads": 2},
        lambda m: m(randn(1, 48, 2, 4, 4), 1000 * STEP, randn(1, 6, 4096)),
    ),
    "SDXL": (
        NARROW_UNET | SHALLOW,
        lambda m: m(randn(1, 4, 8, 8), 1000 * STEP, randn(1, 6, 2048), y=randn(1, 2816)),
    ),
}
QWEN3 = {
    "vocab_size": 512,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
}


def random_like(tensors):
    def fill(seed, name, shape):
        values = randn(*shape, seed=seed)
        if len(shape) > 1:
            return values / (values[0].numel() ** 0.5)
        return 0.02 * values if name.endswith("bias") else 1 + 0.1 * values

    return {
        name: fill(seed, name, each.shape).bfloat16()
        for seed, (name, each) in enumerate(tensors.items())
    }


@functools.cache
def published_config(name):
    return comfyui_classes.config_of(getattr(comfyui.comfy().supported_models, name))


def small_denoiser(name):
    config = published_config(name)
    with patch.dict(type(config).unet_config, sizes_in(type(config).unet_config, name)):
        small = type(config)(config.unet_config | DENOISERS[name][0])
        return save(random_like(comfyui_classes.stored_tensors(small)), "source.safetensors")


def sizes_in(settings, name):
    return {key: value for key, value in DENOISERS[name][0].items() if key in settings}


def denoise(name, path):
    """ComfyUI knows some classes by their published width, so only that is changed for it."""
    detection, config = comfyui.comfy().model_detection, published_config(name)
    detect = detection.detect_unet_config

    def detect_small(*arguments, **options):
        found = detect(*arguments, **options)
        return config.unet_config | NARROW_Z | found if name == "ZImage" else found

    with (
        patch.object(detection, "detect_unet_config", detect_small),
        patch.dict(type(config).unet_config, sizes_in(type(config).unet_config, name)),
    ):
        patcher = comfyui.load_denoiser(path)
    assert type(patcher.model.model_config) is type(config)
    patcher.patch_model(device_to=torch.device("cpu"))
    with torch.no_grad():
        return DENOISERS[name][1](patcher.model.diffusion_model).float()


def encode_text(path):
    comfy = comfyui.comfy()
    small = functools.partial(comfy.text_encoders.llama.Qwen3_06BConfig, **QWEN3)
    with patch.object(comfy.text_encoders.llama, "Qwen3_06BConfig", small), torch.no_grad():
        encoder = comfy.sd.load_clip([path]).cond_stage_model.qwen3_06b
        return encoder.encode_token_weights([[(token, 1.0) for token in (5, 77, 200, 31, 9)]])[0]


def converted(source, kind, *options):
    summary = convert(source, "out.safetensors", "--type", kind, "--for", "comfyui", *options)
    assert any("needs ComfyUI 0." in note for note in summary["notes"])
    if "w6a8_int8" not in comfyui.comfy().quant_ops.QUANT_ALGOS:
        # Before 0.38 the loader knows only the 4-bit name, and comfy-kitchen goes by the width.
        tensors = {name: each.clone() for name, each in load("out.safetensors").items()}
        for name in [name for name in tensors if name.endswith(".comfy_quant")]:
            text = bytes(tensors[name].tolist()).replace(b"w6a8_int8", b"asym_w4a8_int8")
            tensors[name] = torch.tensor(list(text), dtype=torch.uint8)
        save(tensors, "out.safetensors")
    return "out.safetensors"


def assert_near(run, source, kind, *options):
    """The output may be off by a few layers' errors, and by as much again for 8-bit activations."""
    wanted, found = run(source), run(converted(source, kind, *options))
    convert("out.safetensors", "decoded.safetensors", "--type", "f32")
    error, allowed = (
        relative_error(found, wanted),
        relative_error(run("decoded.safetensors"), wanted),
    )
    print(f"{kind}: {error:.2%} from the source, and {allowed:.2%} when decoded first")
    assert 0 < allowed < 3.5 * ERRORS[kind]
    assert error < 2 * allowed


@pytest.mark.parametrize("kind", ERRORS)
@pytest.mark.parametrize("name", DENOISERS)
def test_a_denoiser(name, kind):
    assert_near(functools.partial(denoise, name), small_denoiser(name), kind)


@pytest.mark.parametrize("kind", ERRORS)
def test_a_text_encoder(kind):
    comfy = comfyui.comfy()
    model = comfy.text_encoders.llama.Qwen3_06B(QWEN3, torch.float32, "meta", comfy.ops.manual_cast)
    source = save(random_like(model.state_dict()), "source.safetensors")
    assert_near(encode_text, source, kind, "--rule", "embed_tokens=int8_convrot")
