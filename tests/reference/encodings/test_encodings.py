"""Weights that are stored as several tensors."""

import json
import os

import bitsandbytes as bnb
import comfy_kitchen as kitchen
import pytest
import torch
from comfy_kitchen.tensor import TensorWiseINT8Layout
from safetensors import safe_open
from safetensors.torch import save_file

from support.command import convert, refused, report, run, tensors
from support.libraries import assert_same, load, randn, read, relative_error, save

pytestmark = pytest.mark.filterwarnings("ignore")
E4M3 = torch.float8_e4m3fn
WEIGHT = randn(160, 1024) * 0.02


def settings(**fields):
    return torch.tensor(list(json.dumps(fields).encode()), dtype=torch.uint8)


def per_tensor_fp8(scale_name, dtype=E4M3, **more):
    scale = WEIGHT.abs().max() / 448
    codes = kitchen.quantize_per_tensor_fp8(WEIGHT, scale, dtype)
    return {"weight": codes, scale_name: scale, **more}, kitchen.dequantize_per_tensor_fp8(
        codes, scale, torch.float32
    )


def blockwise_fp8(scale_name, rows, columns):
    scales = torch.rand(-(-160 // rows), -(-1024 // columns)) + 0.5
    codes = (WEIGHT * 1000).to(E4M3)
    spread = scales.repeat_interleave(rows, 0).repeat_interleave(columns, 1)[:160]
    return {"weight": codes, scale_name: scales}, codes.float() * spread


def mxfp8():
    codes, scales = kitchen.quantize_mxfp8(WEIGHT)
    parts = {
        "weight": codes,
        "weight_scale": scales.view(torch.uint8),
        "comfy_quant": settings(format="mxfp8"),
    }
    return parts, kitchen.dequantize_mxfp8(codes, scales, torch.float32)


def nvfp4():
    scale = WEIGHT.abs().max() / (448 * 6)
    codes, scales = kitchen.quantize_nvfp4(WEIGHT, scale)
    parts = {
        "weight": codes,
        "weight_scale": scales,
        "weight_scale_2": scale,
        "comfy_quant": settings(format="nvfp4"),
    }
    return parts, kitchen.dequantize_nvfp4(codes, scale, scales, torch.float32)


def int8(**options):
    codes, state = TensorWiseINT8Layout.quantize(WEIGHT, per_channel=True, **options)
    parts = {
        "weight": codes,
        "weight_scale": state.scale,
        "comfy_quant": settings(format="int8_tensorwise", **options),
    }
    return parts, TensorWiseINT8Layout.dequantize(codes, state)


def bnb_4bit(kind, nested=False, storage=torch.uint8, weight=WEIGHT):
    codes, state = bnb.functional.quantize_4bit(
        weight, quant_type=kind, compress_statistics=nested, quant_storage=storage
    )
    parts = {f"weight.{name}": part for name, part in state.as_dict(packed=True).items()}
    return {"weight": codes, **parts}, bnb.functional.dequantize_4bit(codes, state)


def bnb_8bit():
    codes, scales, _ = bnb.functional.int8_vectorwise_quant(WEIGHT.half())
    parts = {"weight": codes, "SCB": scales, "weight_format": torch.tensor(0, dtype=torch.uint8)}
    return parts, bnb.functional.int8_vectorwise_dequant(codes, scales)


SCHEMES = {
    "comfy_old": lambda: per_tensor_fp8("scale_weight", scale_input=torch.ones(())),
    "comfy_e5m2": lambda: per_tensor_fp8("scale_weight", torch.float8_e5m2),
    "comfy_new": lambda: per_tensor_fp8(
        "weight_scale", input_scale=torch.ones(()), comfy_quant=settings(format="float8_e4m3fn")
    ),
    "fp8_rows": lambda: blockwise_fp8("weight_scale", 1, 1024),
    "fp8_blocks": lambda: blockwise_fp8("weight_scale_inv", 128, 128),
    "mxfp8": mxfp8,
    "nvfp4": nvfp4,
    "int8": int8,
    "int8_convrot": lambda: int8(convrot=True, convrot_groupsize=256),
    "nf4": lambda: bnb_4bit("nf4"),
    "fp4": lambda: bnb_4bit("fp4"),
    "nf4_nested": lambda: bnb_4bit("nf4", nested=True),
    "nf4_as_bf16": lambda: bnb_4bit("nf4", storage=torch.bfloat16),
    "nf4_odd": lambda: bnb_4bit("nf4", weight=randn(37, 45)),
    "bnb_8bit": bnb_8bit,
}


def as_layer(parts, layer="blocks.0.proj."):
    return {layer + name: part.contiguous() for name, part in parts.items()} | {
        layer + "bias": randn(160)
    }


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_weight_and_its_companions_are_one_tensor(scheme):
    parts, expected = SCHEMES[scheme]()
    stored = as_layer(parts)
    save(stored, "in.safetensors")

    listed = tensors("in.safetensors")
    assert sorted(listed) == ["blocks.0.proj.bias", "blocks.0.proj.weight"]
    assert listed["blocks.0.proj.weight"]["shape"] == list(expected.shape)
    assert listed["blocks.0.proj.weight"]["bytes"] == sum(part.nbytes for part in parts.values())

    decoded = read("in.safetensors", "--type", "f32")
    assert sorted(decoded) == sorted(listed)
    torch.testing.assert_close(
        decoded["blocks.0.proj.weight"], expected.float(), rtol=1e-6, atol=1e-7
    )

    assert_same(read("in.safetensors"), stored)
    convert("in.safetensors", "renamed.pt", "--include", "*.weight", "--rename", "blocks.0=a")
    assert_same(load("renamed.pt"), {f"a.proj.{name}": part for name, part in parts.items()})

    assert "--type f32" in refused("convert", "in.safetensors", "out.gguf")
    convert("in.safetensors", "out.gguf", "--type", "q8_0")
    assert relative_error(load("out.gguf")["blocks.0.proj.weight"], expected) < 0.01


def test_the_marker_follows_the_scales():
    parts, _ = per_tensor_fp8("scale_weight")
    stored = as_layer(parts, "model.diffusion_model.a.") | {
        "model.diffusion_model.scaled_fp8": torch.zeros(0, dtype=E4M3)
    }
    save(stored, "in.safetensors")
    assert_same(read("in.safetensors"), stored)
    assert "scaled_fp8" in read("in.safetensors", "--root", "model.diffusion_model")
    assert not any("scale" in name for name in read("in.safetensors", "--type", "bf16"))


def test_formats_named_in_the_metadata():
    parts, expected = nvfp4()
    del parts["comfy_quant"]
    metadata = {
        "_quantization_metadata": json.dumps({"layers": {"blocks.0.proj": {"format": "nvfp4"}}})
    }
    save_file(as_layer(parts, "model.blocks.0.proj."), "in.safetensors", metadata)
    convert("in.safetensors", "copy.safetensors", "--rename", "model.blocks=b")
    with safe_open("copy.safetensors", "pt") as file:
        assert json.loads(file.metadata()["_quantization_metadata"])["layers"] == {
            "b.0.proj": {"format": "nvfp4"}
        }
    torch.testing.assert_close(
        read("copy.safetensors", "--type", "f32")["b.0.proj.weight"], expected
    )
    assert report("inspect", "read.safetensors")["metadata"] == {"format": "pt"}


def test_a_folder_s_config_gives_the_block_size_and_then_forgets_it():
    parts, expected = blockwise_fp8("weight_scale_inv", 96, 64)
    os.mkdir("in")
    save(as_layer(parts), "in/model.safetensors")
    with open("in/config.json", "w") as file:
        json.dump(
            {"dtype": "bfloat16", "quantization_config": {"weight_block_size": [96, 64]}}, file
        )
    convert("in", "out/", "--type", "f32")
    assert torch.equal(load("out/model.safetensors")["blocks.0.proj.weight"], expected)
    assert report("inspect", "out")["config"] == {"dtype": "float32"}


@pytest.mark.parametrize(
    ("parts", "name"),
    [
        (
            {
                "weight": WEIGHT.to(E4M3),
                "weight_scale": torch.ones(()),
                "comfy_quant": settings(format="fp5_new"),
            },
            "fp5_new",
        ),
        ({"qweight": torch.zeros(4, 4).int(), "scales": torch.ones(4)}, "GPTQ"),
        (
            {
                "weight": WEIGHT.to(E4M3),
                "weight_scale": torch.ones(()),
                "pre_quant_scale": torch.ones(1024),
            },
            "pre_quant_scale",
        ),
        (
            {
                "weight": WEIGHT.byte(),
                "weight_scale": torch.ones(160, 128).to(E4M3),
                "weight_scale_2": torch.ones(()),
            },
            "weight_scale",
        ),
        ({"weight": WEIGHT.to(E4M3), "weight_scale": torch.ones(7, 3)}, "unknown size"),
    ],
)
def test_an_unknown_scheme_is_refused_by_name(parts, name):
    stored = as_layer(parts)
    save(stored, "in.safetensors")
    assert name in run("inspect", "in.safetensors").stderr
    assert name in refused("convert", "in.safetensors", "out.gguf", "--type", "f16")
    assert_same(read("in.safetensors"), stored)
    assert_same(read("in.safetensors", "--raw"), stored)
    assert "--raw" in refused(
        "convert", "in.safetensors", "out.safetensors", "--raw", "--type", "f16"
    )


def test_a_missing_companion_is_an_error():
    parts, _ = bnb_4bit("nf4")
    del parts["weight.absmax"]
    assert "absmax' is missing" in refused("inspect", save(as_layer(parts), "in.safetensors"))


def test_scaled_fp8_is_written_as_comfyui_computes_it():
    kept = {
        "proj.bias": randn(160).half(),
        "embed_tokens.weight": WEIGHT.half(),
        "conv.weight": randn(32, 32, 3, 3).half(),
    }
    save({"proj.weight": WEIGHT, "zero.weight": torch.zeros(64, 64), **kept}, "in.safetensors")
    summary = convert("in.safetensors", "out.safetensors", "--type", "fp8_scaled")
    written = load("out.safetensors")

    scale = written.pop("proj.scale_weight")
    assert scale == WEIGHT.abs().max() / 448
    decoded = kitchen.dequantize_per_tensor_fp8(written["proj.weight"], scale, torch.float32)
    assert summary["relative_error"] == pytest.approx(relative_error(decoded, WEIGHT))
    zeros = {"zero.weight": torch.zeros(64, 64).to(E4M3), "zero.scale_weight": torch.ones(())}
    marker = {"scaled_fp8": torch.zeros(0, dtype=E4M3)}
    assert_same(written, kept | zeros | marker | {"proj.weight": (WEIGHT / scale).to(E4M3)})


@pytest.mark.parametrize("companion", ["_scale_inv", "_scale", ".absmax"])
def test_codes_of_any_name_are_not_parted_from_their_scale(companion):
    save(
        {"experts.up": WEIGHT.to(E4M3), "experts.up" + companion: torch.ones(2, 8)},
        "in.safetensors",
    )
    assert companion in refused("convert", "in.safetensors", "out.safetensors", "--type", "bf16")


def test_scaled_fp8_is_not_written_where_its_scales_would_be_ignored():
    os.mkdir("in")
    save({"proj.weight": WEIGHT}, "in/model.safetensors")
    with open("in/config.json", "w") as file:
        file.write("{}")
    assert "single file" in refused("convert", "in", "out/", "--type", "fp8_scaled")


def test_decoding_only_some_of_a_folder_s_weights_is_refused():
    parts, _ = bnb_4bit("nf4")
    os.mkdir("in")
    save(
        as_layer(parts) | as_layer({name: part.clone() for name, part in parts.items()}, "b."),
        "in/model.safetensors",
    )
    with open("in/config.json", "w") as file:
        file.write('{"quantization_config": {}}')
    assert "cannot describe" in refused("convert", "in", "out/", "--rule", "^b\\.=f32")
