"""SDNQ's kinds, built here from the facts of its format, since its package is under the GPL."""

import json
from pathlib import Path

import pytest
import torch

from support.adapters import pair
from support.command import convert, refused
from support.kitchen import layer_in, stored
from support.libraries import assert_same, load, randn, read, relative_error, save

SHAPE = (192, 384)
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
E2M1_BEFORE_SUBNORMALS = torch.tensor([0, 0.75, 1, 1.5, 2, 3, 4, 6])
REGULAR = 0.5 - torch.eye(4).flip(0)
SYLVESTER = torch.tensor([[1.0, 1], [1, -1]]) / 2**0.5


def pack(codes, bits):
    if bits == 4:
        pairs = codes.reshape(-1, 2)
        return (pairs[:, 0] | pairs[:, 1] << 4).byte()
    if bits == 6:
        runs = codes.reshape(-1, 4)
        return (runs[:, :3] | (runs[:, 3:] >> torch.tensor([4, 2, 0]) & 3) << 6).byte()
    return codes.byte()


def rotated(matrix, factor, power):
    hadamard = factor
    for _ in range(power - 1):
        hadamard = torch.kron(hadamard, factor)
    return (matrix.reshape(-1, len(hadamard)) @ hadamard).reshape(matrix.shape)


def quantized(values, levels, bits, axis=-1, scale_type=torch.float32):
    """A layer, and the values that it stands for. `levels` are in the order of their codes."""
    low = values.amin(axis, keepdim=True) if levels.min() == 0 else torch.zeros(())
    scale = ((values - low).abs().amax(axis, keepdim=True) / levels.max()).to(scale_type)
    low = low.to(scale_type)
    ordered, code_of = levels.float().sort()
    codes = code_of[torch.bucketize((values - low) / scale, (ordered[1:] + ordered[:-1]) / 2)]
    layer = {"weight": pack(codes, bits), "scale": scale} | (
        {"zero_point": low} if low.ndim else {}
    )
    return layer, (levels[codes] * scale.float() + low.float()).flatten(1)


def groups(weight):
    return weight.unflatten(1, (-1, 32))


def uint4(weight, **options):
    return quantized(groups(weight), torch.arange(16), 4, **options)


def int8(weight):
    layer, values = quantized(weight, torch.arange(256).byte().view(torch.int8), 8)
    return layer | {"weight": layer["weight"].view(torch.int8)}, values


def float4(weight, magnitudes):
    return quantized(groups(weight), torch.cat([magnitudes, -magnitudes]), 4)


def with_svd(weight):
    up, down = randn(SHAPE[0], 8, seed=1) / 8, randn(8, SHAPE[1], seed=2)
    layer, values = uint4(weight - up @ down)
    return layer | {"svd_up": up, "svd_down": down}, values + up @ down


def with_rotation(encode, factor, power):
    def encode_rotated(weight):
        layer, values = encode(rotated(weight, factor, power))
        return layer, rotated(values, factor, power)

    return encode_rotated


def turned(encode):
    def encode_turned(weight):
        layer, values = encode(weight)
        return {name: part.T for name, part in layer.items()}, values

    return encode_turned


UINT4 = {"weights_dtype": "uint4"}
HADAMARD = {"use_hadamard": True, "hadamard_group_size": 64}
KINDS = {
    "uint4": (uint4, UINT4),
    "uint4_bf16_scales": (lambda w: uint4(w, scale_type=torch.bfloat16), UINT4),
    "uint4_svd": (with_svd, UINT4 | {"use_svd": True}),
    "int4": (lambda w: quantized(groups(w), torch.arange(-8, 8), 4), {"weights_dtype": "int4"}),
    "int6_by_name": (
        lambda w: quantized(w, torch.arange(-32, 32), 6),
        UINT4 | {"modules_dtype_dict": {"minimum_6bit": ["fc"]}},
    ),
    "uint8": (lambda w: quantized(groups(w), torch.arange(256), 8), {"weights_dtype": "uint8"}),
    "int8_turned": (turned(int8), {"use_quantized_matmul": True}),
    "uint8_turned": (
        turned(lambda w: quantized(w, torch.arange(256), 8)),
        {"weights_dtype": "uint8", "use_quantized_matmul": True},
    ),
    "float4_by_name": (
        lambda w: float4(w, E2M1),
        {"weights_dtype": "int4", "modules_dtype_dict": {"float4_e2m1fn": ["fc.weight"]}},
    ),
    "float4_old": (
        lambda w: float4(w, E2M1_BEFORE_SUBNORMALS),
        {"weights_dtype": "fp4", "sdnq_version": "0.2.1"},
    ),
    "hadamard_svd": (with_rotation(with_svd, REGULAR, 3), UINT4 | HADAMARD),
    "hadamard_halved": (with_rotation(int8, SYLVESTER, 7), HADAMARD | {"hadamard_group_size": 256}),
    "hadamard_old": (with_rotation(int8, SYLVESTER, 6), HADAMARD | {"sdnq_version": "0.1.9"}),
}


def write_folder(layers, settings):
    Path("in").mkdir()
    save(stored(layers), "in/model.safetensors")
    settings = {"quant_method": "sdnq", "weights_dtype": "int8", "sdnq_version": "0.3.0"} | settings
    Path("in/config.json").write_text(json.dumps({"quantization_config": settings}))


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_decoded_and_takes_a_lora(kind):
    encode, settings = KINDS[kind]
    weight = randn(*SHAPE)
    layer, values = encode(weight)
    write_folder({"fc": layer}, settings)
    torch.testing.assert_close(read("in", "--type", "f32")["fc.weight"], values, rtol=0, atol=1e-5)

    for share in (0.01, 1):
        lora, change = pair("fc", *SHAPE, size=(share / 2) ** 0.5)
        convert("in", "out/", "--lora", save(lora, "lora.safetensors"))
        merged = layer_in(load("out/model.safetensors"), "fc")
        assert {k: (t.dtype, t.shape) for k, t in merged.items()} == {
            k: (t.dtype, t.shape) for k, t in layer.items()
        }
        new = read("out", "--type", "f32")["fc.weight"]
        assert ((new - values) * change).sum() / change.square().sum() == pytest.approx(1, abs=0.12)
        assert relative_error(new, values + change) < 1.6 * relative_error(values, weight)


def test_a_convolution_has_scales_for_each_place_in_its_kernel():
    weight = randn(16, 64, 3, 3)
    layer, values = uint4(weight, axis=2)
    write_folder({"conv": layer}, UINT4 | {"quant_conv": True})
    assert_same(read("in", "--type", "f32"), {"conv.weight": values.reshape(weight.shape)})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (UINT4 | HADAMARD | {"sdnq_version": None}, "sdnq_version"),
        (UINT4 | {"use_codebook": True}, "use_codebook"),
        (UINT4 | {"modules_quant_config": {"fc": {"use_codebook": True}}}, "use_codebook"),
        (UINT4 | {"modules_dtype_dict": {"float4_e2m2fnu": ["renamed.weight"]}}, "other names"),
        ({"weights_dtype": "int4"}, "said to be 'int4'"),
        ({"weights_dtype": "uint6"}, "said to be 'uint6'"),
    ],
)
def test_a_config_that_leaves_the_values_in_doubt_is_refused(settings, cause):
    write_folder({"fc": uint4(randn(*SHAPE))[0]}, settings)
    assert cause in refused("convert", "in", "out/", "--type", "f32")
