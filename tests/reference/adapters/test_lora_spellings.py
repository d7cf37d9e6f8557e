"""Adapters as today's trainers spell them, and written again in their own keys."""

import pytest
import torch

from support.adapters import merged, pair
from support.command import refused, report, run
from support.libraries import assert_same, load, randn, save


def test_ai_toolkits_magnitude_is_the_length_of_each_row():
    base, lengths = randn(16, 24), 1 + randn(16, seed=3).abs()
    tensors, change = pair("diffusion_model.layer", 16, 24)
    save(tensors | {"diffusion_model.layer.magnitude": lengths}, "lora.safetensors")
    expected = torch.nn.functional.normalize(base + change) * lengths[:, None]
    result = merged({"layer.weight": base}, "lora.safetensors")
    torch.testing.assert_close(result["layer.weight"], expected)
    run("lora", "convert", "lora.safetensors", "out.safetensors")
    assert torch.equal(load("out.safetensors")["diffusion_model.layer.dora_scale"][:, 0], lengths)


@pytest.mark.parametrize(
    "stem", ["diffusion_model.single_blocks.0.linear1_qkv", "lora_unet_single_blocks_0_linear1_qkv"]
)
def test_linear1_qkv_is_the_first_rows_of_linear1(stem):
    shapes = {
        "img_in.weight": (32, 64),
        "final_layer.linear.weight": (64, 32),
        "double_blocks.0.img_attn.qkv.weight": (96, 32),
        "single_blocks.0.linear1.weight": (224, 32),
    }
    base = {name: torch.zeros(shape) for name, shape in shapes.items()}
    tensors, change = pair(stem, 96, 32)
    expected = torch.cat([change, torch.zeros(128, 32)])
    save(tensors, "lora.safetensors")
    run("lora", "convert", "lora.safetensors", "kohya.safetensors", "--dialect", "kohya")
    assert load("kohya.safetensors")["lora_unet_single_blocks_0_linear1.lora_up.weight"].shape == (
        224,
        4,
    )
    for lora in ["lora.safetensors", "kohya.safetensors"]:
        torch.testing.assert_close(merged(base, lora)["single_blocks.0.linear1.weight"], expected)


def test_dots_and_underscores_may_be_mixed_where_one_layer_fits():
    tensors, change = pair("diffusion_model.blocks_0.img_attn_qkv", 8, 8)
    save(tensors, "lora.safetensors")
    name = "blocks.0.img_attn.qkv.weight"
    torch.testing.assert_close(merged({name: torch.zeros(8, 8)}, "lora.safetensors")[name], change)

    rivals = {each: torch.zeros(8, 8) for each in [name, "blocks.0.img.attn.qkv.weight"]}
    save(rivals, "rivals.safetensors")
    merging = ["convert", "rivals.safetensors", "o.safetensors", "--lora", "lora.safetensors"]
    assert "several layers" in refused(*merging)

    exact = "blocks_0.img_attn_qkv.weight"
    result = merged(rivals | {exact: torch.zeros(8, 8)}, "lora.safetensors")
    torch.testing.assert_close(result[exact], change)
    assert not result[name].any()


LOKR = {"lokr_w1": randn(2, 2), "lokr_w2": randn(4, 4, seed=1), "alpha": torch.tensor(1.0)}
OWN_KEYS = {
    "lycoris": {f"lycoris_blocks_0_attn_to_q.{key}": value for key, value in LOKR.items()},
    "diffusers": {f"transformer.blocks.0.attn.to_q.{key}": value for key, value in LOKR.items()},
    "bfl": pair("double_blocks.0.img_attn.qkv", 24, 8)[0],
    "xlabs": {
        "double_blocks.0.processor.qkv_lora1.down.weight": randn(2, 8),
        "double_blocks.0.processor.qkv_lora1.up.weight": randn(24, 2),
    },
}


@pytest.mark.parametrize("dialect", OWN_KEYS)
def test_a_cast_leaves_an_adapter_in_its_own_keys(dialect):
    tensors = OWN_KEYS[dialect]
    save(tensors, "in.safetensors")
    written = report("lora", "convert", "in.safetensors", "half.safetensors", "--type", "f16")
    assert written["dialect"] == dialect
    halved = {key: value.half() if value.ndim else value for key, value in tensors.items()}
    assert_same(load("half.safetensors"), halved)


def test_svdquants_low_rank_branch_is_no_adapter():
    layer = {"lora_down": randn(8, 2), "lora_up": randn(8, 2), "qweight": torch.ones(8, 4).char()}
    save({f"blocks.0.fc.{key}": value for key, value in layer.items()}, "model.safetensors")
    assert report("inspect", "model.safetensors")["lora"] is None
