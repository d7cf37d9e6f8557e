"""Quantization schemes that look like known ones: each is decoded rightly, or only copied."""

import json
import struct
from pathlib import Path

import gguf
import pytest
import torch

from support.adapters import pair
from support.command import convert, dtypes, refused, report, run, tensors
from support.libraries import assert_same, load, randn, read, relative_error, save, write_gguf

E4M3 = torch.float8_e4m3fn
WEIGHT = randn(64, 64)
UP, DOWN = randn(64, 8, seed=1), randn(8, 64, seed=2)


def int8(values, scale_name="scale"):
    scale = values.abs().amax(-1, keepdim=True) / 127
    return {"weight": (values / scale).round().to(torch.int8), scale_name: scale}


def turned(parts):
    return {name: part.T for name, part in parts.items()}


def folder_of(parts, settings):
    """One quantized layer and one plain one."""
    stored = {f"fc.{name}": part.contiguous() for name, part in parts.items()}
    stored |= {"fc.bias": randn(64), "head.weight": randn(64, 64, seed=3)}
    Path("in").mkdir()
    save(stored, "in/model.safetensors")
    config = {} if settings is None else {"quantization_config": settings}
    Path("in/config.json").write_text(json.dumps(config))
    return stored


FACTORS = {"svd_up": UP, "svd_down": DOWN}
REST = WEIGHT - UP @ DOWN
SDNQ = {"quant_method": "sdnq", "weights_dtype": "int8", "use_hadamard": False}
BY_ROW = int8(WEIGHT, "weight_scale")
FP8 = {"weight": (100 * WEIGHT).to(E4M3), "weight_scale": torch.tensor(0.01)}
COMPRESSED = {"quant_method": "compressed-tensors", "format": "int-quantized"}

UNDERSTOOD = {
    "sdnq": (int8(WEIGHT), SDNQ),
    "sdnq_groups": (int8(WEIGHT.reshape(64, 4, 16)), SDNQ | {"group_size": 16}),
    "sdnq_svd": (int8(REST) | FACTORS, SDNQ | {"use_svd": True}),
    "sdnq_turned": (turned(int8(WEIGHT)), SDNQ | {"use_quantized_matmul": True}),
    "sdnq_turned_svd": (turned(int8(REST) | FACTORS), SDNQ | {"use_quantized_matmul": True}),
    "sdnq_turned_factors": (int8(REST.reshape(64, 4, 16)) | turned(FACTORS), SDNQ),
    "compressed": (BY_ROW, COMPRESSED | {"transform_config": {}, "ignore": ["head"]}),
    "modelopt": (FP8, {"quant_method": "modelopt", "quant_algo": "FP8"}),
    "fp8": (FP8 | {"input_scale": torch.ones(())}, {"quant_method": "fp8", "fmt": "e4m3"}),
}

UNKNOWN = {
    "use_hadamard": (int8(WEIGHT), SDNQ | {"use_hadamard": True}),
    "use_novelty": (int8(WEIGHT), SDNQ | {"use_novelty": True}),
    "SDNQ without its config": (int8(REST) | FACTORS, None),
    "SDNQ's U8": ({"weight": WEIGHT.flatten().byte(), "scale": torch.ones(64, 2, 1)}, SDNQ),
    "transform_config": (BY_ROW, COMPRESSED | {"transform_config": {"R1": "hadamard"}}),
    "quant_algo": (FP8, {"quant_method": "modelopt", "quant_algo": "W4A8_AWQ"}),
    "quark": (FP8, {"quant_method": "quark"}),
    "torchao": ({"weight": FP8["weight"]}, {"quant_method": "torchao"}),
    "bitnet": ({"weight": WEIGHT}, {"quant_method": "bitnet"}),
    "GPTQ": ({"qweight": WEIGHT.int(), "scales": torch.ones(1, 64)}, {"quant_method": "gptq"}),
    "FP8": (BY_ROW, {"quant_method": "fp8"}),
    "weight_scale": (FP8 | {"weight": 100 * WEIGHT}, {"quant_method": "fp8"}),
    "smooth": (FP8 | {"smooth": torch.ones(64)}, None),
    "alpha": ({"weight": FP8["weight"], "alpha": torch.ones(())}, None),
    "quantizer._amax": ({"weight": FP8["weight"], "quantizer._amax": torch.ones(())}, None),
    "shuffle": (
        FP8 | {"comfy_quant": torch.tensor(list(b'{"shuffle": 4}'), dtype=torch.uint8)},
        None,
    ),
}


@pytest.mark.parametrize("scheme", UNDERSTOOD)
def test_an_understood_scheme_is_decoded(scheme):
    stored = folder_of(*UNDERSTOOD[scheme])
    decoded = read("in", "--type", "f32")
    assert sorted(decoded) == ["fc.bias", "fc.weight", "head.weight"]
    assert relative_error(decoded["fc.weight"], WEIGHT) < 0.03
    assert_same(read("in"), stored)


@pytest.mark.parametrize("cause", UNKNOWN)
def test_any_other_is_listed_and_copied_but_never_changed(cause):
    stored = folder_of(*UNKNOWN[cause])
    save(pair("head", 64, 64)[0], "lora.safetensors")
    assert cause in run("inspect", "in").stderr
    for options in (["--type", "f16"], ["--include", "*weight"], ["--lora", "lora.safetensors"]):
        assert cause in refused("convert", "in", "out/", *options)
    assert cause in refused("convert", "in", "out.gguf")

    convert("in", "out/")
    assert_same(load("out/model.safetensors"), stored)
    assert Path("out/config.json").read_text() == Path("in/config.json").read_text()


def test_a_plain_cast_to_fp8_is_no_scheme():
    names = ["fc.weight", "fc.gamma", "fc.norm.weight", "fc.norm.bias"]
    stored = {name: randn(8, 8).to(E4M3) for name in names} | {"fc.bias": randn(8)}
    decoded = read(save(stored, "in.safetensors"), "--type", "f32")
    assert_same(decoded, {name: each.float() for name, each in stored.items()})


def test_no_lora_is_merged_into_raw_codes():
    folder_of(FP8, None)
    save(pair("fc", 64, 64)[0], "lora.safetensors")
    assert "--raw" in refused("convert", "in", "out/", "--lora", "lora.safetensors", "--raw")


def gguf_with_type(type_id, codes, **others):
    """The gguf package knows no newer types, so the id of an I8 tensor is overwritten."""
    write_gguf("in.gguf", {"fc.weight": codes.view(torch.int8).numpy(), **others})
    entry = b"fc.weight" + struct.pack("<IQQ", 2, 64, 64)
    data = Path("in.gguf").read_bytes()
    old, new = (entry + struct.pack("<I", each) for each in (24, type_id))
    Path("in.gguf").write_bytes(data.replace(old, new))


@pytest.mark.parametrize("scale", [None, 0.01])
def test_ggmls_fp8_is_decoded_with_its_scale_and_copied(scale):
    others = {"fc.scale": torch.tensor([scale]).numpy()} if scale else {}
    gguf_with_type(43, FP8["weight"], **others)
    expected = {"fc.weight": FP8["weight"].float() * (scale or 1)}
    assert_same(read("in.gguf", "--type", "f32"), expected)

    convert("in.gguf", "copy.gguf")
    assert tensors("copy.gguf", "--raw")["fc.weight"]["dtype"] == "F8_E4M3"
    assert report("inspect", "copy.gguf")["metadata"]["general.file_type"] == 42
    assert_same(read("copy.gguf", "--type", "f32"), expected)
    convert("in.gguf", "q.gguf", "--type", "q8_0")
    assert relative_error(load("q.gguf")["fc.weight"], expected["fc.weight"]) < 0.01


@pytest.mark.parametrize("scales", [[0.5], [0.5, 4.0]])
def test_ggmls_blocks_take_the_scale_beside_them(scales):
    kind, scale = gguf.GGMLQuantizationType.Q8_0, torch.tensor(scales)
    blocks = gguf.quantize(WEIGHT.reshape(2, 32, 64).numpy(), kind)
    write_gguf("in.gguf", {"experts.weight": (blocks, kind), "experts.scale": scale.numpy()})
    expected = torch.from_numpy(gguf.dequantize(blocks, kind)) * scale[:, None, None]
    assert_same(read("in.gguf", "--type", "f32"), {"experts.weight": expected})
    convert("in.gguf", "copy.gguf")
    assert_same(load("copy.gguf"), load("in.gguf"))


def test_one_unknown_ggml_type_leaves_the_other_tensors_readable():
    gguf_with_type(77, FP8["weight"], **{"head.weight": WEIGHT.numpy()})
    assert sorted(dtypes("in.gguf")) == ["fc.weight", "head.weight"]
    assert "type 77" in run("verify", "in.gguf", status=1).stdout
    assert "type 77" in refused("convert", "in.gguf", "out.gguf", "--raw")
    assert_same(read("in.gguf", "--exclude", "fc.*"), {"head.weight": WEIGHT})
