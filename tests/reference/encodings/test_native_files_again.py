"""Jobs whose source is in one of ComfyUI's formats already."""

import json
from pathlib import Path

import pytest
import safetensors.torch
import torch

from support import kitchen, models
from support.adapters import pair
from support.command import convert, refused, report, run, tensors
from support.kitchen import layer_in, stored
from support.libraries import assert_same, load, randn, read, relative_error, save

SHAPE = (128, 512)


def flat_weight():
    uniform = torch.rand(SHAPE, generator=torch.Generator().manual_seed(3))
    return 0.02 * 3**0.5 * (2 * uniform - 1)


@pytest.mark.parametrize("kind", ["fp8", "nvfp4", "mxfp8", "w4a8", "w6a8", "int8_convrot"])
def test_a_lora_keeps_its_strength_in_flat_weights_and_spares_other_rows(kind):
    shares = {"a": 0.02, "b": 0.03, "c": 0.08, "d": 0.12, "e": 0.2}
    save({f"{name}.weight": flat_weight() for name in shares}, "full.safetensors")
    convert("full.safetensors", "base.safetensors", "--type", kind)
    lora, changes = {}, {}
    for name, share in shares.items():
        factors, changes[name] = pair(name, *SHAPE, size=(0.01 * share) ** 0.5)
        factors[f"{name}.lora_up.weight"][:32] = changes[name][:32] = 0
        lora |= factors
    merged = read("base.safetensors", "--lora", save(lora, "lora.safetensors"))
    base = load("base.safetensors")
    for name, change in changes.items():
        before, after = (kitchen.decode(layer_in(each, name), SHAPE) for each in (base, merged))
        strength = ((after - before) * change).sum() / change.square().sum()
        assert strength.item() == pytest.approx(1, abs=0.08), name
        assert relative_error(after[:32], before[:32]) < 1e-6, name


@pytest.mark.parametrize("raw", [[], ["--raw"]])
def test_pytorch_files_get_their_settings_as_tensors(raw):
    layer = kitchen.encode(randn(64, 256), "int8_tensorwise", per_channel=True, convrot=True)
    settings = kitchen.settings_of(layer)
    del layer["comfy_quant"]
    metadata = {"_quantization_metadata": json.dumps({"layers": {"fc": settings}})}
    safetensors.torch.save_file(stored({"fc": layer}), "in.safetensors", metadata)
    convert("in.safetensors", "out.pt", *raw)
    assert kitchen.settings_of(layer_in(load("out.pt"), "fc")) == settings
    run("verify", "out.pt")

    setting = f"_quantization_metadata={metadata['_quantization_metadata']}"
    convert(save(stored({"fc": layer}), "bare.safetensors"), "lost.pt", "--raw", "--set", setting)
    assert "only from safetensors" in run("verify", "lost.pt", status=1).stdout


def test_fp8_keeps_what_a_layer_says_of_its_inputs():
    layer = kitchen.encode(randn(64, 256), "float8_e4m3fn", scale="recalculate")
    settings = {"format": "float8_e4m3fn", "full_precision_matrix_mult": True}
    layer["comfy_quant"] = torch.tensor(list(json.dumps(settings).encode()), dtype=torch.uint8)
    layer["input_scale"] = torch.tensor(0.25)
    layers = stored({"fc": layer})
    assert_same(read(save(layers, "in.safetensors"), "--type", "fp8"), layers)

    older = {
        "fc.weight": layer["weight"],
        "fc.scale_weight": layer["weight_scale"],
        "fc.scale_input": layer["input_scale"],
        "scaled_fp8": torch.zeros(2).to(torch.float8_e4m3fn),
    }
    respelled = layer_in(read(save(older, "older.safetensors"), "--type", "fp8"), "fc")
    assert kitchen.settings_of(respelled) == settings
    assert respelled["input_scale"] == 0.25


@pytest.fixture
def flux():
    model = models.flux(attention_head_dim=128, axes_dims_rope=(16, 56, 56))
    return save(models.weights_of(model.bfloat16()), "flux.safetensors")


def test_joined_weights_stay_of_their_kind_for_comfyui(flux):
    convert(flux, "theirs.safetensors", "--type", "int8_convrot", "--for", "diffusers")
    convert("theirs.safetensors", "out.safetensors", "--for", "comfyui")
    name = "double_blocks.0.img_attn.qkv.weight"
    assert tensors("out.safetensors")[name]["encoding"] == "INT8_CONVROT"
    exact = read("theirs.safetensors", "--type", "f32", "--layout", "original")[name]
    assert relative_error(read("out.safetensors", "--type", "f32")[name], exact) < 0.005
    arguments = ["convert", "theirs.safetensors", "no.safetensors", "--layout", "original"]
    assert "such as int8_convrot" in refused(*arguments)
    arguments = ["convert", flux, "no.safetensors", "--type", "w4a8", "--layout", "diffusers"]
    assert "--for diffusers" in refused(*arguments)


def test_a_size_is_spent_on_what_the_target_decodes(flux):
    size = Path(flux).stat().st_size * 3 // 4
    convert(flux, "out.safetensors", "--size", size, "--for", "sdcpp")
    kinds = {each.get("encoding") for each in tensors("out.safetensors").values()}
    assert kinds == {None, "INT8_CONVROT"}
    arguments = ["convert", flux, "no.safetensors", "--size", size // 2, "--for", "sdcpp"]
    assert "the smallest that can" in refused(*arguments)


def test_a_card_says_that_the_source_was_quantized():
    save({"fc.weight": flat_weight()}, "full.safetensors")
    printed = run("convert", "full.safetensors", "a/m-{type}", "--type", "w4a8", "--effort", "best")
    assert "changes nothing for w4a8" in printed.stderr
    convert("full.safetensors", "a/m-{type}", "--type", "fp8")
    convert("a/m-w4a8.safetensors", "b/m-{type}", "--type", "w4a8,fp8")
    cards = [Path(report("card", folder)["path"]).read_text() for folder in "ab"]
    assert ["source was already quantized" in card for card in cards] == [False, True]
