"""Converted models and LoRAs compute in ComfyUI what their sources do in diffusers.

Run with -rP to see each relative error.
"""

import copy

import pytest

from support import image_twins, video_twins
from support.command import convert, run
from support.family_checks import random_lora, save_lora
from support.libraries import relative_error

TWINS = image_twins.TWINS | video_twins.TWINS
pytestmark = pytest.mark.parametrize("twin", TWINS.values(), ids=TWINS)


def for_comfyui(model, output, *options):
    model.save_pretrained("folder")
    # `--for` refuses LTX-2.3 and later without the connectors, which these runs go around.
    lacks_connectors = model.config.get("use_prompt_embeddings") is False
    layout = ("--layout", "original") if lacks_connectors else ("--for", "comfyui")
    convert("folder", output, *layout, *options)
    return output


def assert_within(limit, actual, expected):
    error = relative_error(actual, expected)
    print(f"relative error {error:.1e}")
    assert error < limit


def test_the_single_file_computes_the_same(twin):
    file = for_comfyui(twin.specimen.model, "model.safetensors")
    assert_within(1e-4, twin.output(file), twin.specimen.output())


def test_the_gguf_loads_and_runs(twin):
    """From BF16, as models are published: ComfyUI-GGUF unpacks that type only inside layers."""
    model = copy.deepcopy(twin.specimen.model).bfloat16()
    file = for_comfyui(model, "model.gguf", "--type", "q8_0")
    assert_within(0.06, twin.output(file), twin.specimen.output(model.float()))


@pytest.mark.parametrize("dialect", ["comfyui", "kohya"])
def test_a_lora_on_every_layer_keeps_its_effect(twin, dialect, caplog):
    factors, merged = random_lora(twin.specimen)
    source = save_lora(factors, "diffusers.safetensors")
    file = for_comfyui(twin.specimen.model, "model.safetensors")
    base = ["--base", file] if twin.lora_needs_base else []
    run("lora", "convert", source, "lora.safetensors", "--dialect", dialect, *base)
    before = twin.specimen.output()
    effect = twin.specimen.output(merged) - before
    assert_within(1e-3, twin.output(file, "lora.safetensors") - before, effect)
    assert "lora key not loaded" not in caplog.text
