"""Adapters between dialects and namings, judged by diffusers, PEFT and Paddle."""

import copy
import functools
import json
from pathlib import Path

import diffusers
import peft
import pytest
import safetensors.torch
import torch
from diffusers.loaders import lora_conversion_utils

from support import models
from support.adapters import (
    assert_same_change,
    layers_of,
    merged,
    merged_by_peft,
    mixed_config,
    pair,
    with_peft,
)
from support.command import convert, refused, report, run
from support.converters import from_original
from support.libraries import assert_same, load, paddle, randn, relative_error, save
from support.models import output_of, weights_of

DENOISERS = {
    "sd1": models.unet,
    "sdxl": lambda: models.sdxl_unet(transformer_layers_per_block=(1, 2, 2)),
    "sd3": lambda: models.sd3(dual_attention_layers=(0,)),
    "flux": lambda: models.flux(num_layers=2),
    "wan": lambda: models.wan(num_layers=2),
}
PIPELINES = {
    "sd1": diffusers.StableDiffusionPipeline,
    "sdxl": diffusers.StableDiffusionXLPipeline,
    "sd3": diffusers.StableDiffusion3Pipeline,
    "flux": diffusers.FluxPipeline,
    "wan": diffusers.WanPipeline,
}


@functools.cache
def adapted_denoiser(family):
    model = DENOISERS[family]()
    adapted = with_peft(model, mixed_config(model))
    return model, adapted, merged_by_peft(adapted)


def lora_convert(source, output, dialect, *options):
    return report("lora", "convert", source, output, "--dialect", dialect, *options)


def pipeline_of(family, **parts):
    kind = PIPELINES[family]
    absent = dict.fromkeys(kind._get_signature_keys(kind)[0])
    if family == "sd1":
        absent |= {"safety_checker": None, "feature_extractor": None}
    return kind(**absent | {name: copy.deepcopy(part) for name, part in parts.items()})


def fused_by_diffusers(family, model, path):
    component = "unet" if family in ("sd1", "sdxl") else "transformer"
    pipeline = pipeline_of(family, **{component: model})
    pipeline.load_lora_weights(path)
    pipeline.fuse_lora(components=[component])
    pipeline.unload_lora_weights()
    return getattr(pipeline, component)


@pytest.mark.parametrize("family", DENOISERS)
def test_every_dialect_changes_a_model_in_either_naming_as_peft_does(family):
    model, adapted, expected = adapted_denoiser(family)
    base = weights_of(model)
    adapted.save_pretrained("adapter")
    save(base, "hub.safetensors")
    convert("hub.safetensors", "original.safetensors", "--layout", "original")
    for dialect in ("kohya", "comfyui"):
        assert lora_convert("adapter", f"{dialect}.safetensors", dialect)["family"] == family
    for lora in ("adapter", "kohya.safetensors", "comfyui.safetensors"):
        assert_same_change(merged("hub.safetensors", lora), expected, base)
        original = merged("original.safetensors", lora)
        unprefixed = {k.removeprefix("model.diffusion_model."): v for k, v in original.items()}
        assert_same_change(from_original(model, unprefixed), expected, base)
    options = ["--layout", "diffusers"]
    assert_same_change(merged("original.safetensors", "adapter", options=options), expected, base)


@pytest.mark.parametrize("family", DENOISERS)
def test_diffusers_and_peft_load_what_came_back_from_kohya(family):
    model, adapted, expected = adapted_denoiser(family)
    adapted.save_pretrained("adapter")
    lora_convert("adapter", "kohya.safetensors", "kohya")
    lora_convert("kohya.safetensors", "diffusers.safetensors", "diffusers")
    fused = fused_by_diffusers(family, model, "diffusers.safetensors")
    assert_same_change(weights_of(fused), expected, weights_of(model))
    assert relative_error(output_of(fused), output_of(adapted.base_model.model)) < 1e-3

    run("lora", "convert", "kohya.safetensors", "again/")
    again = peft.PeftModel.from_pretrained(copy.deepcopy(model), "again")
    assert_same_change(merged_by_peft(again), expected, weights_of(model))
    ranks = [report("inspect", each)["lora"]["ranks"] for each in ("adapter", "again")]
    assert ranks[0] == ranks[1]


@pytest.mark.parametrize("family", ["sd1", "sdxl", "flux", "wan"])
def test_diffusers_reads_our_names_for_other_programs(family):
    """With one alpha and only the blocks' layers, where its own converters are sound."""
    model = DENOISERS[family]()
    marks = {"flux": ("transformer_blocks",), "wan": ("blocks",)}.get(family, ("down_", "mid_"))
    names = [name for name in layers_of(model) if name.startswith(marks)]
    names = [name for name in names if "sampler" not in name]
    adapted = with_peft(model, peft.LoraConfig(r=4, lora_alpha=4, target_modules=names))
    adapted.save_pretrained("adapter")
    save(weights_of(model), "base.safetensors")
    dialect = "comfyui" if family == "wan" else "kohya"
    lora_convert("adapter", "other.safetensors", dialect, "--base", "base.safetensors")
    fused = fused_by_diffusers(family, model, "other.safetensors")
    assert_same_change(weights_of(fused), merged_by_peft(adapted), weights_of(model))


@pytest.mark.parametrize("use_dora", [False, True])
def test_a_file_of_diffusers_merges_as_fuse_lora_does(use_dora):
    model = models.flux(num_layers=2, num_single_layers=2)
    config = mixed_config(model, use_dora=use_dora)
    adapted = with_peft(model, config)
    tensors = peft.get_peft_model_state_dict(adapted.base_model.model)
    diffusers.FluxPipeline.save_lora_weights(
        "saved", tensors, transformer_lora_adapter_metadata=config.to_dict()
    )
    base, expected = weights_of(model), merged_by_peft(adapted)
    assert_same_change(merged(base, "saved"), expected, base)

    lora_convert("saved", "comfy.safetensors", "comfyui")
    assert_same_change(merged(base, "comfy.safetensors"), expected, base)
    lora_convert("comfy.safetensors", "ours.safetensors", "diffusers")
    for path in ("saved", "ours.safetensors"):
        assert_same_change(weights_of(fused_by_diffusers("flux", model, path)), expected, base)


def test_xlabs_keys_mean_what_diffusers_takes_them_for():
    model = models.flux(num_layers=2, num_single_layers=2)
    lora = {}
    layers = {
        "double": ["qkv_lora1", "qkv_lora2", "proj_lora1", "proj_lora2"],
        "single": ["qkv_lora"],
    }
    for kind, names in layers.items():
        for seed, name in enumerate(names):
            stem = f"{kind}_blocks.1.processor.{name}"
            lora[f"{stem}.down.weight"] = 0.1 * randn(4, 64, seed=seed)
            lora[f"{stem}.up.weight"] = 0.1 * randn(192 if "qkv" in name else 64, 4, seed=seed + 9)
    save(lora, "xlabs.safetensors")
    assert report("inspect", "xlabs.safetensors")["lora"]["dialect"] == "xlabs"
    theirs = lora_conversion_utils._convert_xlabs_flux_lora_to_diffusers(dict(lora))
    expected = weights_of(fused_by_diffusers("flux", model, theirs))
    base = weights_of(model)
    assert_same_change(merged(base, "xlabs.safetensors"), expected, base)
    lora_convert("xlabs.safetensors", "kohya.safetensors", "kohya")
    assert_same_change(merged(base, "kohya.safetensors"), expected, base)


def test_a_control_lora_widens_flux_and_replaces_its_norms():
    save(weights_of(models.flux(num_layers=1, num_single_layers=1)), "hub.safetensors")
    convert("hub.safetensors", "base.safetensors", "--layout", "original")
    base = load("base.safetensors")
    down, up, bias = randn(4, 128), randn(64, 4, seed=1), randn(64, seed=2)
    norm = "double_blocks.0.img_attn.norm.key_norm.scale"
    lora = {"img_in.lora_A.weight": down, "img_in.lora_B.weight": up, "img_in.lora_B.bias": bias}
    save(lora | {norm: randn(32, seed=3)}, "control.safetensors")
    result = merged("base.safetensors", "control.safetensors")
    widened = torch.nn.functional.pad(base["img_in.weight"], (0, 64))
    torch.testing.assert_close(result["img_in.weight"], widened + up @ down)
    torch.testing.assert_close(result["img_in.bias"], base["img_in.bias"] + bias)
    assert torch.equal(result[norm], randn(32, seed=3))

    ordinary, change = pair("lora_unet_img_in", 64, 64)
    save(ordinary, "ordinary.safetensors")
    both = merged("base.safetensors", "control.safetensors", "ordinary.safetensors")
    added = both["img_in.weight"] - result["img_in.weight"]
    torch.testing.assert_close(added, torch.nn.functional.pad(change, (0, 64)))


def test_the_norms_that_trade_names_in_wan_go_by_the_rest_of_the_adapter():
    base = weights_of(models.wan(num_layers=1))
    lora, change = pair("diffusion_model.blocks.0.self_attn.q", 128, 128)
    dense = {"blocks.0.norm3.diff": randn(128), "blocks.0.diff_m": randn(1, 6, 128)}
    save(lora | {f"diffusion_model.{k}": v for k, v in dense.items()}, "lora.safetensors")
    names = ["attn1.to_q.weight", "norm2.weight", "scale_shift_table"]
    added = zip((f"blocks.0.{name}" for name in names), [change, *dense.values()], strict=True)
    expected = base | {name: base[name] + each for name, each in added}
    assert_same_change(merged(base, "lora.safetensors"), expected, base)

    command = ["lora", "convert", "lora.safetensors", "out.safetensors", "--dialect", "diffusers"]
    assert "cannot add to a norm" in refused(*command)
    assert len(report(*command, "--allow-unmatched")["skipped"]) == 2


def sdxl_lora():
    """For the UNet and both text encoders, and what it adds to each weight of the pipeline."""
    lora, changes = {}, {}
    attention = "encoder.layers.10.self_attn.k_proj"
    for seed, (stem, name, columns) in enumerate(
        [
            ("unet_input_blocks_4_1_proj_in", "unet/down_blocks.1.attentions.0.proj_in", 64),
            (f"te1_text_model.{attention}", f"text_encoder/{attention}", 64),
            (f"te2_text_model.{attention}", f"text_encoder_2/text_model.{attention}", 64),
        ]
    ):
        stem = "lora_" + stem.replace(".", "_")
        tensors, changes[name] = pair(stem, 64, columns, alpha=1.0 + seed, seed=2 * seed)
        lora |= tensors
    save(lora, "lora.safetensors")
    return changes


def pipeline_weights(folder):
    return {
        f"{path.parent.name}/{name}": tensor
        for path in Path(folder).glob("*/*.safetensors")
        for name, tensor in load(path).items()
    }


def test_text_encoders_take_their_own_strength_in_a_folder_and_in_a_checkpoint():
    changes = sdxl_lora()
    models.save_pipeline("sdxl", "folder")
    convert("folder", "single.safetensors", "--layout", "original")
    base = pipeline_weights("folder")
    expected = dict(base)
    for name, change in changes.items():
        expected[f"{name}.weight"] = (
            base[f"{name}.weight"] + (0.5 if "unet" in name else 2) * change
        )
    lora_convert("lora.safetensors", "adapters/", "peft")
    for source, lora in [("folder", "lora.safetensors"), ("single.safetensors", "adapters")]:
        convert(source, "out/", "--lora", f"{lora}:0.5:2", "--like", "folder")
        actual = {
            k.replace("encoder/text_model.", "encoder/"): v
            for k, v in pipeline_weights("out").items()
        }
        assert_same_change(actual, expected, base)

    command = ["convert", "folder/unet", "unet.safetensors", "--force", "--lora"]
    assert "FILE:STRENGTH:0" in refused(*command, "lora.safetensors")
    assert len(report(*command, "lora.safetensors:1:0")["loras"][0]["skipped"]) == 2
    options = ["--lora", "lora.safetensors", "--component", "text_encoder_2"]
    (lora,) = convert("folder", "g.safetensors", *options)["loras"]
    assert [name[:8] for name in lora["applied"]] == ["lora_te2"]


def test_diffusers_loads_our_text_encoder_keys():
    changes = sdxl_lora()
    lora_convert("lora.safetensors", "diffusers.safetensors", "diffusers")
    parts = {name: part for name, part in models.pipeline("sdxl").items() if name != "vae"}
    pipeline = pipeline_of("sdxl", **parts)
    pipeline.load_lora_weights("diffusers.safetensors")
    for name, change in changes.items():
        component, module = name.split("/")
        layer = getattr(pipeline, component).get_submodule(module)
        assert relative_error(layer.get_delta_weight("default_0"), change) < 1e-6


def old_diffusers_lora():
    """Square weights, where a missed transposition would still multiply, and a convolution."""
    block = "mid_block.attentions.0.transformer_blocks.0"
    tensors = {}
    for seed, layer in enumerate(["attn1.processor.to_q_lora", "attn2.processor.to_out_lora"]):
        tensors[f"{block}.{layer}.down.weight"] = randn(4, 64, seed=seed)
        tensors[f"{block}.{layer}.up.weight"] = randn(64, 4, seed=seed + 5)
    tensors["mid_block.resnets.0.conv1.lora.down.weight"] = randn(4, 64, 3, 3)
    tensors["mid_block.resnets.0.conv1.lora.up.weight"] = randn(64, 4, 1, 1)
    return tensors


@pytest.mark.parametrize("name", ["pytorch_lora_weights.bin", "pytorch_lora_weights.safetensors"])
def test_paddle_computes_the_same_change_from_our_file(name):
    tensors = old_diffusers_lora()
    run("lora", "convert", save(tensors, name))
    changes = paddle("lora_changes", "paddle_lora_weights.pdparams")
    assert len(changes) == 3
    for stem, change in changes.items():
        down, up = tensors[f"{stem}.down.weight"], tensors[f"{stem}.up.weight"]
        assert relative_error(change, up.flatten(1) @ down.flatten(1)) < 1e-6


def test_a_paddle_lora_becomes_one_that_diffusers_loads():
    tensors = old_diffusers_lora()
    in_paddle = {k: v.T.contiguous() if v.ndim == 2 else v for k, v in tensors.items()}
    Path("trained").mkdir()
    save(in_paddle, "trained/paddle_lora_weights.pdparams")
    assert report("inspect", "trained")["lora"]["dialect"] == "ppdiffusers"
    run("lora", "convert", "trained/paddle_lora_weights.pdparams")

    model = models.unet()
    base = weights_of(model)
    expected = dict(base)
    for stem, change in paddle("lora_changes", "trained/paddle_lora_weights.pdparams").items():
        name = stem.replace("processor.", "").replace("to_out", "to_out.0")[:-5] + ".weight"
        expected[name] = base[name] + torch.from_numpy(change).reshape(base[name].shape)
    fused = fused_by_diffusers("sd1", model, "trained/pytorch_lora_weights.safetensors")
    assert_same_change(weights_of(fused), expected, base)
    assert_same_change(merged(base, "trained/paddle_lora_weights.pdparams"), expected, base)

    run("lora", "convert", "trained/pytorch_lora_weights.safetensors", "back.pdparams")
    assert_same(load("back.pdparams"), in_paddle)

    save(in_paddle, "unlabelled.safetensors")
    assert "--paddle-layout" in refused("lora", "convert", "unlabelled.safetensors", "o.pdparams")
    run("lora", "convert", "unlabelled.safetensors", "o.pdparams", "--paddle-layout")
    assert_same(load("o.pdparams"), in_paddle)


def test_an_unknown_family_keeps_its_names_and_only_lost_dots_need_the_base():
    lora, change = pair("diffusion_model.my_blocks.12.odd_layer", 8, 6, alpha=2.0)
    save(lora, "lora.safetensors")
    base = {"my_blocks.12.odd_layer.weight": randn(8, 6)}
    lora_convert("lora.safetensors", "kohya.safetensors", "kohya")
    command = ["lora", "convert", "kohya.safetensors", "back.safetensors", "--dialect", "comfyui"]
    assert "--base" in refused(*command)
    run(*command, "--base", save(base, "base.safetensors"))
    assert "diffusion_model.my_blocks.12.odd_layer.alpha" in load("back.safetensors")
    expected = {name: weight + change for name, weight in base.items()}
    assert_same_change(merged(base, "back.safetensors"), expected, base)


def test_factors_and_what_the_trainer_recorded_are_kept_and_shown():
    stem = "lora_unet_input_blocks_4_1_transformer_blocks_0_attn2_to_k"
    lora = {k: v.bfloat16() for k, v in pair(stem, 640, 2048, rank=257)[0].items()}
    lora[f"{stem}.alpha"] = torch.tensor(257)
    metadata = {
        "ss_tag_frequency": json.dumps({"10_ohwx": {"ohwx man": 12, " outdoors": 3}}),
        "ss_dataset_dirs": json.dumps({"10_ohwx": {"img_count": 12}}),
        "sshs_model_hash": "00",
    }
    safetensors.torch.save_file(lora, "lora.safetensors", metadata)
    lora_convert("lora.safetensors", "comfy.safetensors", "comfyui")
    lora_convert("comfy.safetensors", "back.safetensors", "kohya")
    assert_same(load("back.safetensors"), lora | {f"{stem}.alpha": torch.tensor(257.0)})
    inspection = report("inspect", "back.safetensors")
    assert "sshs_model_hash" not in inspection["metadata"]
    assert inspection["lora"] == {
        "dialect": "kohya",
        "family": "sdxl",
        "families": {"denoiser": "sdxl"},
        "components": {"denoiser": 1},
        "algorithms": {"LoRA": 1},
        "ranks": [{"rank": 257, "modules": 1}],
        "scales": [{"scale": 1.0, "modules": 1}],
        "trigger_words": ["ohwx man"],
        "problem": None,
    }
    assert "ohwx man" in run("inspect", "back.safetensors").stdout.split("metadata")[0]


def test_a_small_scale_folds_into_f16_without_underflow():
    lora, _ = pair("unet.mid_block.attentions.0.proj_in", 64, 64, rank=128, alpha=1.0, size=1e-3)
    lora = {name: each.half() for name, each in lora.items()}
    down, up, _ = lora.values()
    lora_convert(save(lora, "lora.safetensors"), "out.safetensors", "diffusers", "--type", "f16")
    a, b = (each.float() for _, each in sorted(load("out.safetensors").items()))
    assert relative_error(b @ a, up.float() @ down.float() / 128) < 2e-3
