"""Where a command would do something that a new user does not expect, it says so."""

import pytest
import torch

from support import stand_ins
from support.command import convert, dtypes, refused, report, run
from support.libraries import load, randn, save


def warnings_of(*arguments):
    lines = run("convert", *arguments).stderr.splitlines()
    return [line for line in lines if line.startswith("warning")]


@pytest.mark.parametrize(
    ("model", "glob", "named"),
    [
        ("sdxl-base", "unet/conv_in.bias", "'unet/conv_in.bias';"),
        ("flux", "x_embedder.b*", "'x_embedder.bias';"),
        ("sd.ckpt", "*.diffusion_model.out.2.bias", "'model.diffusion_model.out.2.bias';"),
    ],
)
def test_tensors_left_out_of_a_folder_contradict_its_config(model, glob, named):
    source = stand_ins.path_of(model, stand_ins.family_in(model))
    (warning,) = warnings_of(source, "out/", "--exclude", glob)
    assert "config.json still describes the whole model" in warning
    assert named in warning


def test_nothing_is_contradicted_by_a_single_file_or_a_whole_model_left_out():
    flux, checkpoint = stand_ins.path_of("flux", "flux"), stand_ins.path_of("sd.ckpt")
    assert warnings_of(flux, "out.safetensors", "--exclude", "x_embedder.*") == []
    assert warnings_of(checkpoint, "a/", "--exclude", "model_ema.*") == []
    (warning,) = warnings_of(stand_ins.path_of("sdxl-base"), "b/", "--exclude", "vae/*")
    assert "no tensor of 'vae' is left" in warning


@pytest.mark.parametrize(("dtype", "rule"), [(torch.float32, "bf16"), (torch.bfloat16, "keep")])
def test_a_rule_cannot_make_a_scalar_that_the_gguf_package_fails_on(dtype, rule):
    weights = {"scale": torch.tensor(1.5, dtype=dtype), "a.weight": randn(2, 4).to(dtype)}
    notes = convert(save(weights, "in.pt"), "out.gguf", "--rule", f".={rule}")["notes"]
    assert any("'scale' as F32" in note for note in notes)
    assert dtypes("out.gguf") == {"scale": "F32", "a.weight": "BF16"}
    assert load("out.gguf")["scale"].item() == 1.5


def test_a_mistyped_layout_does_not_drop_the_head_of_a_known_backbone():
    weights = load(stand_ins.path_of("flux.safetensors", "flux"))
    weights = {f"backbone.{name}": each for name, each in weights.items()} | {"head": randn(4)}
    save(weights, "in.safetensors")
    command = ["convert", "in.safetensors", "out.safetensors", "--layout"]
    assert "there is no layout 'kepe'" in refused(*command, "kepe")
    assert "has no layout 'llamacpp'" in refused(*command, "llamacpp")
    run(*command, "KEEP")
    assert sorted(load("out.safetensors")) == sorted(weights)


def test_diff_tells_a_lora_and_a_missing_component_from_what_was_lost():
    checkpoint, lora = stand_ins.path_of("sd.ckpt"), f"--lora={stand_ins.path_of('face')}:0.5"
    convert(checkpoint, "out.gguf", "--for", "comfyui", lora)
    plain = report("diff", checkpoint, "out.gguf", status=1)
    assert plain["relative_error"] > 0.01
    assert "B holds only the unet; --component unet compares that alone" in plain["notes"]
    assert report("diff", checkpoint, "out.gguf", "--component", "unet", lora)["matches"]
