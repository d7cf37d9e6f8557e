"""Files for other programs: diffusers as itself, and the rest by their rules."""

import json

import bitsandbytes
import diffusers
import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from support import models
from support.command import convert, dtypes, refused, report, run
from support.converters import DENOISER, from_original
from support.libraries import (
    assert_same,
    gguf_fields,
    gguf_tensors,
    load,
    randn,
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


def findings_for(target, path):
    return "\n".join(report("verify", path, "--for", target, status=1)["findings"])


def zeros_named(*names):
    return {name: torch.zeros(64, 64) for name in names}


HUNYUAN_VIDEO = zeros_named(
    "txt_in.individual_token_refiner.blocks.0.adaLN_modulation.1.weight",
    "final_layer.linear.weight",
) | {"img_in.proj.weight": torch.zeros(64, 4, 1, 1, 1)}
CONDITION_TABLE = {"cond_type_embedding.weight": randn(3, 2048)}
MOTION_ENCODER = {
    "face_adapter.fuser_blocks.0.k_norm.weight": randn(64),
    "motion_encoder.enc.fc.0.weight": randn(64, 64),
    "motion_encoder.enc.net_app.convs.1.conv1.0.weight": randn(32, 32, 3, 3),
    "motion_encoder.enc.net_app.convs.1.conv1.1.bias": randn(1, 32, 1, 1),
}


def original_wan():
    save(weights_of(models.wan(num_layers=1)), "hub.safetensors")
    convert("hub.safetensors", "wan.safetensors", "--layout", "original")
    return {name.removeprefix(DENOISER): each for name, each in load("wan.safetensors").items()}


@pytest.mark.parametrize(
    ("rest", "plain"), [(lambda: HUNYUAN_VIDEO, CONDITION_TABLE), (original_wan, MOTION_ENCODER)]
)
def test_what_comfyui_holds_in_plain_layers_is_neither_packed_nor_bf16(rest, plain):
    tensors = {name: each.bfloat16() for name, each in (rest() | plain).items()}
    source = save(tensors, "in.safetensors")
    for options in [["--for", "comfyui"], ["--type", "bf16"], ["--type", "q8_0"]]:
        assert "comfyui" in convert(source, "out.gguf", *options)["loads_in"]
        types, written = dtypes("out.gguf"), load("out.gguf")
        for name in plain:
            assert types[name] in {"F32", "F16"}
            torch.testing.assert_close(written[name].float(), tensors[name].float())
    convert(source, "out.safetensors", "--type", "fp8_scaled", "--for", "comfyui")
    assert {dtypes("out.safetensors")[name] for name in plain} == {"BF16"}
    convert(source, "bad.gguf", "--rule", ".=keep")
    assert "plain layers" in findings_for("comfyui", "bad.gguf")


@pytest.mark.parametrize("options", [["--for", "diffusers"], ["--type", "q8_0"]])
def test_the_layers_that_diffusers_keeps_in_f32_are_not_bf16(options):
    """diffusers 0.35 casts their bytes instead of unpacking them."""
    tensors = {name: each.bfloat16() for name, each in original_wan().items()}
    convert(save(tensors, "in.safetensors"), "out.gguf", *options)
    types = {dtype for name, dtype in dtypes("out.gguf").items() if "time_embed" in name}
    assert types <= {"F32", "F16"}
    assert types


def test_a_weight_that_only_its_bias_recalls_is_an_obstacle():
    tensors = original_wan()
    del tensors["patch_embedding.weight"]
    assert "patch_embedding.weight" in findings_for("comfyui", save(tensors, "in.safetensors"))


def test_a_tiny_table_stays_in_floats_in_a_model_of_no_known_family():
    tensors = {"kind_embedding.weight": randn(3, 2048), "layer.weight": randn(3, 2048)}
    convert(save(tensors, "in.safetensors"), "out.gguf", "--type", "q8_0")
    assert dtypes("out.gguf") == {"kind_embedding.weight": "F32", "layer.weight": "Q8_0"}


def test_comfyui_s_choice_of_an_attention_kernel_does_not_stop_a_conversion():
    choice = {"blocks.0.self_attn.comfy_attention.config": torch.tensor([123, 125]).byte()}
    tensors = original_wan()
    convert(save(tensors | choice, "in.safetensors"), "out.gguf")
    assert_same(load("out.gguf"), tensors)
    convert("in.safetensors", "out.safetensors", "--for", "diffusers")
    assert_same(load("out.safetensors"), load("hub.safetensors"))


def test_forge_takes_nf4_and_comfyui_does_not():
    save(weights_of(models.flux(num_layers=1, num_single_layers=1)), "hub.safetensors")
    convert("hub.safetensors", "flux.safetensors", "--layout", "original")
    tensors, name = load("flux.safetensors"), "single_blocks.0.linear2.weight"
    codes, state = bitsandbytes.functional.quantize_4bit(tensors[name], quant_type="nf4")
    tensors |= {name: codes} | {f"{name}.{k}": v for k, v in state.as_dict(packed=True).items()}
    convert(save(tensors, "nf4.safetensors"), "out.safetensors", "--for", "forge")
    assert_same(load("out.safetensors"), tensors)
    assert "does not decode BNB_NF4" in findings_for("comfyui", "nf4.safetensors")


@pytest.mark.parametrize("target", ["comfyui", "sdcpp", "forge"])
def test_names_that_a_program_is_not_known_to_load_are_refused(target):
    diffusers.CogView4Transformer2DModel(
        num_layers=1, num_attention_heads=1, text_embed_dim=8, time_embed_dim=8
    ).save_pretrained("model")
    assert "--family" in refused("convert", "model", "out.safetensors", "--for", target)
    convert("model", "out.safetensors")
    assert "not known to load" in findings_for(target, "out.safetensors")
    run("verify", "model", "--for", "diffusers")


@pytest.mark.parametrize(
    ("tensors", "loading"),
    [
        (zeros_named("patch_embedder.weight"), {"sdcpp"}),
        (zeros_named(DENOISER + "newer.weight"), {"comfyui"}),
        (zeros_named("conv_first.weight"), {"comfyui", "sdcpp", "forge"}),
        (zeros_named("layer.weight"), set()),
        (HUNYUAN_VIDEO, {"comfyui", "diffusers"}),
        (HUNYUAN_VIDEO | CONDITION_TABLE, {"comfyui", "sdcpp"}),
    ],
    ids=["lingbot", "prefixed", "esrgan", "nothing", "hunyuan", "hunyuan-1.5"],
)
def test_a_model_in_a_program_s_own_names_needs_no_family(tensors, loading):
    save(tensors, "in.safetensors")
    for target in ["comfyui", "sdcpp", "forge", "diffusers"]:
        run("verify", "in.safetensors", "--for", target, status=0 if target in loading else 1)


def test_comfyui_needs_the_prefix_that_transformers_leaves_out_of_clip():
    source = save(weights_of(models.clip(num_hidden_layers=1)), "clip.safetensors")
    assert "'text_model.'" in findings_for("comfyui", source)
    convert(source, "out.safetensors", "--for", "comfyui")
    assert_same(load("out.safetensors"), {f"text_model.{k}": v for k, v in load(source).items()})


def factors(stem):
    """With the proportions by which Flux's single blocks are known."""
    rows = 4 * 64 if stem.endswith("proj_mlp") else 7 * 64
    return {f"{stem}.lora_A.weight": randn(2, 64), f"{stem}.lora_B.weight": randn(rows, 2)}


@pytest.mark.parametrize(
    ("stem", "applying"),
    [
        ("diffusion_model.blocks.0.self_attn.q", {"comfyui", "sdcpp", "diffusers"}),
        ("transformer.blocks.0.attn1.to_q", {"diffusers"}),
        ("lora_unet_single_blocks_0_linear1", {"comfyui", "sdcpp", "forge", "diffusers"}),
        ("diffusion_model.single_transformer_blocks.0.proj_mlp", {"sdcpp"}),
        ("diffusion_model.mystery.0", set()),
    ],
)
def test_an_adapter_passes_only_where_its_modules_are_found(stem, applying):
    save(factors(stem), "lora.safetensors")
    for target in ["comfyui", "sdcpp", "forge", "diffusers", "llamacpp"]:
        run("verify", "lora.safetensors", "--for", target, status=0 if target in applying else 1)
    command = ["convert", "lora.safetensors", "out.safetensors", "--for", "comfyui"]
    run(*command, status=0 if "comfyui" in applying else 2)


def test_an_adapter_does_not_pass_with_parts_that_the_program_ignores():
    stem = "transformer.single_transformer_blocks.0.proj_mlp"
    run("verify", save(factors(stem), "plain.safetensors"), "--for", "comfyui")
    save(factors(stem) | {f"{stem}.lora_magnitude_vector": randn(256)}, "dora.safetensors")
    assert "does not apply" in findings_for("comfyui", "dora.safetensors")
    config = json.dumps({"transformer.r": 2, "transformer.lora_alpha": 8})
    save_file(factors(stem), "scaled.safetensors", {"lora_adapter_metadata": config})
    assert "reads no scale" in findings_for("comfyui", "scaled.safetensors")
    run("verify", "scaled.safetensors", "--for", "diffusers")


def test_a_gguf_that_transformers_would_misread_is_refused():
    models.t5(num_layers=1).save_pretrained("t5")
    assert "T5's activation" in refused("convert", "t5", "out.gguf", "--for", "transformers")
    assert "transformers" not in convert("t5", "out.gguf")["loads_in"]
