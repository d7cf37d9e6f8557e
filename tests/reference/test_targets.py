"""Files for other programs: diffusers as itself, and the rest by their rules."""

import diffusers
import gguf
import numpy as np
import pytest
import torch

from support import models
from support.command import convert, dtypes, refused, report, run
from support.converters import DENOISER, from_original
from support.libraries import (
    assert_same,
    gguf_fields,
    gguf_tensors,
    load,
    relative_error,
    save,
    write_gguf,
)
from support.models import output_of, weights_of

Q8_0 = gguf.GGMLQuantizationType.Q8_0


def in_diffusers(kind, path, config):
    quantization = diffusers.GGUFQuantizationConfig(compute_dtype=torch.float32)
    return kind.from_single_file(
        path, config=config, quantization_config=quantization, torch_dtype=torch.float32
    )


@pytest.mark.parametrize("family", ["flux", "sd3", "wan"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("q8_0", 0.03), ("bf16", 0.02)])
def test_diffusers_runs_our_gguf(family, dtype, tolerance):
    model = models.denoiser(family)
    model.save_pretrained("model")
    convert("model", "single.safetensors", "--layout", "original")
    result = convert("single.safetensors", "out.gguf", "--type", dtype, "--for", "diffusers")
    assert result["types"][dtype.upper()]["bytes"] > 0.6 * result["bytes"]
    loaded = in_diffusers(type(model), "out.gguf", "model")
    assert 0 < relative_error(output_of(loaded), output_of(model)) < tolerance


@pytest.mark.parametrize("family", ["sd3", "wan"])
def test_diffusers_runs_the_gguf_that_names_no_program(family):
    """Not Flux: diffusers splits its fused weights only at the real model's width."""
    model = models.denoiser(family)
    model.save_pretrained("model")
    assert {"comfyui", "sdcpp", "diffusers"} <= set(
        convert("model", "out.gguf", "--type", "q8_0")["loads_in"]
    )
    loaded = in_diffusers(type(model), "out.gguf", "model")
    assert 0 < relative_error(output_of(loaded), output_of(model)) < 0.03


def test_diffusers_computes_with_k_types_what_they_decode_to():
    model = models.flux(
        num_layers=1, num_single_layers=1, attention_head_dim=128, axes_dims_rope=(16, 56, 56)
    )
    model.save_pretrained("model")
    convert("model", "out.gguf", "--type", "q4_k_m", "--for", "diffusers")
    assert {"Q4_K", "Q5_K"} <= set(dtypes("out.gguf").values())
    model.load_state_dict(load("out.gguf"))
    loaded = in_diffusers(type(model), "out.gguf", "model")
    assert relative_error(output_of(loaded), output_of(model)) < 0.005


@pytest.mark.parametrize(
    ("family", "architecture"), [("sd2", "sd1"), ("sdxl", "sdxl"), ("flux", "flux")]
)
def test_comfyui_gets_the_denoiser_alone_under_its_architecture(family, architecture):
    models.save_pipeline(family, "pipeline")
    notes = convert("pipeline", "out.gguf", "--for", "comfyui")["notes"]
    assert any("wrote only the" in note for note in notes)
    assert gguf_fields("out.gguf")["general.architecture"] == architecture
    model = models.denoiser(family)
    assert_same(from_original(model, load("out.gguf")), weights_of(model))


def test_five_dimensions_are_folded_only_for_ggml():
    models.wan(num_layers=1).save_pretrained("wan")
    convert("wan", "comfyui.gguf", "--for", "comfyui")
    convert("wan", "sdcpp.gguf", "--for", "sdcpp")
    assert len(gguf_tensors("comfyui.gguf")["patch_embedding.weight"].shape) == 5
    assert list(gguf_tensors("sdcpp.gguf")["patch_embedding.weight"].shape) == [2, 2, 1, 128 * 16]
    recorded = gguf_fields("sdcpp.gguf")["comfy.gguf.orig_shape.patch_embedding.weight"]
    assert recorded == [128, 16, 1, 2, 2]
    run("diff", "comfyui.gguf", "sdcpp.gguf")
    run("verify", "sdcpp.gguf", "--for", "comfyui")
    assert "true shape" in run("verify", "sdcpp.gguf", "--for", "diffusers", status=1).stdout


def as_sdcpp_converts(model):
    """No metadata, a prefix, four dimensions with no leading 1s, and whatever fits is packed."""
    model.save_pretrained("model")
    convert("model", "single.safetensors", "--layout", "original")
    tensors = {}
    for name, tensor in load("single.safetensors").items():
        array = tensor.flatten(0, 1).numpy() if tensor.ndim == 5 else tensor.numpy()
        array = array[0] if array.ndim == 3 and len(array) == 1 else array
        packs = array.shape[-1] % 32 == 0 and not name.endswith("bias") and "embedding" not in name
        tensors[DENOISER + name] = (gguf.quantize(array, Q8_0), Q8_0) if packs else array
    write_gguf("theirs.gguf", tensors, architecture="pig")
    return "theirs.gguf"


@pytest.mark.parametrize("target", ["comfyui", "diffusers"])
def test_verify_explains_a_stranger_s_file_and_convert_repairs_it(target):
    model = models.wan(num_layers=2)
    theirs = as_sdcpp_converts(model)
    run("verify", theirs, "--for", "sdcpp")
    findings = "\n".join(report("verify", theirs, "--for", target, status=1)["findings"])
    assert "unpacks only the weights of Linear" in findings
    assert "dimensions that ggml has dropped or folded" in findings

    assert convert(theirs, "repaired.gguf", "--for", target)["max_error"] == 0
    run("verify", "repaired.gguf", "--for", target)
    run("diff", theirs, "repaired.gguf")
    name = {"comfyui": "blocks.1.ffn.2.weight", "diffusers": "blocks.1.ffn.net.2.weight"}[target]
    packed = gguf_tensors(theirs)[DENOISER + "blocks.1.ffn.2.weight"].data
    assert np.array_equal(gguf_tensors("repaired.gguf")[name].data, packed)
    loaded = in_diffusers(type(model), "repaired.gguf", "model")
    assert relative_error(output_of(loaded), output_of(model)) < 0.03


def test_verify_names_the_wrong_naming_and_the_wrong_architecture():
    model = models.flux(num_layers=1, num_single_layers=1)
    arrays = {name: each.numpy() for name, each in weights_of(model).items()}
    write_gguf("theirs.gguf", arrays, architecture="flux1")
    findings = run("verify", "theirs.gguf", "--for", "ComfyUI", status=1).stdout
    assert "needs Flux's original names" in findings
    assert "general.architecture 'flux1'" in findings
    convert("theirs.gguf", "repaired.gguf", "--for", "comfyui")
    assert gguf_fields("repaired.gguf")["general.architecture"] == "flux"
    assert_same(from_original(model, load("repaired.gguf")), weights_of(model))


def test_a_type_that_the_program_lacks_is_replaced_only_when_asked():
    models.flux(num_layers=1, num_single_layers=1).save_pretrained("flux")
    convert("flux", "plain.gguf")
    arrays = {name: each.numpy() for name, each in load("plain.gguf").items()}
    kind, name = gguf.GGMLQuantizationType.MXFP4, "single_blocks.0.linear1.weight"
    write_gguf(
        "theirs.gguf",
        arrays | {name: (gguf.quantize(arrays[name], kind), kind)},
        architecture="flux",
    )
    run("verify", "theirs.gguf", "--for", "comfyui")
    assert "does not know MXFP4" in refused("convert", "theirs.gguf", "out.gguf", "--for", "forge")
    convert("theirs.gguf", "out.gguf", "--for", "forge", "--type", "q8_0")
    assert dtypes("out.gguf")[name] == "Q8_0"


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("x.gguf", ["--for", "forge"], "Forge does not run Wan"),
        ("x.gguf", ["--for", "llamacpp"], "llama.cpp does not run Wan"),
        ("x.npz", ["--for", "comfyui"], "ComfyUI does not read npz"),
        ("x/", ["--for", "comfyui"], "not from a folder"),
        ("x.gguf", ["--for", "comfyui", "--shard-size", "1MB"], "does not join shards"),
        ("x.gguf", ["--for", "comfyui", "--layout", "diffusers"], "needs Wan's original names"),
        (
            "x.gguf",
            ["--for", "diffusers", "--rule", "scale_shift=q8_0", "--rule", "patch=bf16"],
            "unpacks only",
        ),
        ("x.gguf", ["--for", "comfy"], "choose from comfyui, sdcpp"),
    ],
)
def test_a_plan_that_would_not_load_is_refused_before_writing(output, options, message):
    source = save(weights_of(models.wan(num_layers=1)), "wan.safetensors")
    assert message in refused("convert", source, output, *options)
