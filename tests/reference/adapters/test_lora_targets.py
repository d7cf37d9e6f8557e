"""Adapters for one program, and those whose layers lie in another order or another model."""

import pytest
import torch
from diffusers.loaders import lora_conversion_utils as diffusers_converters

from support.adapters import pair
from support.command import convert, refused, report, run
from support.libraries import load, randn, save
from support.video_specimens import SPECIMENS, anima, save_pipeline

WEIGHTS = "diffusion_pytorch_model.safetensors"


def changes_in(tensors):
    stems = [key.removesuffix(".lora_A.weight") for key in tensors if ".lora_A." in key]
    return {s: tensors[f"{s}.lora_B.weight"] @ tensors[f"{s}.lora_A.weight"] for s in stems}


def wan_lora(path="in.safetensors"):
    tensors = pair("transformer.blocks.0.attn1.to_q", 8, 8)[0]
    return save(tensors | pair("transformer.blocks.0.ffn.net.2", 8, 16)[0], path)


@pytest.mark.parametrize(
    ("target", "key"),
    [
        ("comfyui", "diffusion_model.blocks.0.self_attn.q.lora_up.weight"),
        ("sdcpp", "lora_unet_blocks_0_self_attn_q.lora_up.weight"),
        ("diffusers", "transformer.blocks.0.attn1.to_q.lora_B.weight"),
    ],
)
def test_a_target_chooses_the_keys_and_verify_counts_the_modules(target, key):
    run("lora", "convert", wan_lora(), "out.safetensors", "--for", target)
    assert key in load("out.safetensors")
    verdict = report("verify", "out.safetensors", "--for", target)
    assert (verdict["modules"], verdict["loaded_modules"]) == (2, 2)


def test_verify_counts_only_the_modules_that_would_load():
    tensors = load(wan_lora()) | pair("diffusion_model.blocks.1.self_attn.q", 8, 8)[0]
    verdict = run("verify", save(tensors, "mixed.safetensors"), "--for", "comfyui", status=1)
    assert "would load 1 of 3 modules" in verdict.stdout


def test_nothing_is_written_for_a_program_that_lacks_the_family():
    assert "Forge" in refused("lora", "convert", wan_lora(), "out.safetensors", "--for", "forge")


def test_a_dora_that_cannot_be_fused_gets_the_targets_other_dialect():
    stem = "lora_transformer_single_transformer_blocks_0_"
    tensors = pair(stem + "proj_out", 8, 40)[0] | pair(stem + "attn_to_q", 8, 8)[0]
    save(tensors | {stem + "attn_to_q.dora_scale": torch.ones(1, 8)}, "in.safetensors")
    written = report("lora", "convert", "in.safetensors", "out.safetensors", "--for", "comfyui")
    assert written["dialect"] == "kohya"
    assert stem + "attn_to_q.dora_scale" in load("out.safetensors")


def test_diffsynths_interleaved_h3_lora_is_read_as_diffusers_reads_it():
    stem = "blocks.0.attn.qkv_proj"
    tensors = {
        f"{stem}.lora_A.default.weight": randn(2, 16),
        f"{stem}.lora_B.default.weight": randn(2 * 3 * 128, 2, seed=1),
    }
    save(tensors, "in.safetensors")
    run("lora", "convert", "in.safetensors", "out.safetensors", "--for", "diffusers")
    theirs = diffusers_converters._convert_non_diffusers_minimax_h3_lora_to_diffusers(tensors)
    torch.testing.assert_close(changes_in(load("out.safetensors")), changes_in(theirs))


def test_animas_lora_reaches_its_text_conditioner_in_every_form():
    components = anima()
    save_pipeline(components)
    convert("pipeline", "single.safetensors", "--for", "comfyui")
    layer = "blocks.0.cross_attn.q_proj"
    weight = components["text_conditioner"].get_submodule(layer).weight
    tensors, change = pair("lora_unet_llm_adapter_" + layer.replace(".", "_"), *weight.shape)
    block = components["transformer"].transformer_blocks[0].attn1.to_out[0].weight
    tensors |= pair("lora_unet_blocks_0_self_attn_output_proj", *block.shape)[0]
    save(tensors, "kohya.safetensors")
    run("lora", "convert", "kohya.safetensors", "diffusers.safetensors", "--for", "diffusers")
    torch.testing.assert_close(
        changes_in(load("diffusers.safetensors"))[f"text_conditioner.{layer}"], change
    )

    for lora in ["kohya.safetensors", "diffusers.safetensors"]:
        convert("single.safetensors", "out.safetensors", "--lora", lora)
        torch.testing.assert_close(
            load("out.safetensors")[f"net.llm_adapter.{layer}.weight"], weight + change
        )
        convert("pipeline", "out/", "--lora", lora)
        torch.testing.assert_close(
            load(f"out/text_conditioner/{WEIGHTS}")[f"{layer}.weight"], weight + change
        )


def test_a_layer_with_one_name_in_both_namings_loads_under_either_prefix():
    save(pair("transformer.transformer_blocks.0.audio_attn1.to_q", 8, 8)[0], "in.safetensors")
    run("lora", "convert", "in.safetensors", "out.safetensors", "--for", "comfyui")
    assert "diffusion_model.transformer_blocks.0.audio_attn1.to_q.alpha" in load("out.safetensors")
    for target in ["comfyui", "diffusers"]:
        run("verify", "out.safetensors", "--for", target)


@pytest.mark.parametrize(("infix", "status"), [(".default", 0), ("", 1)])
def test_diffusers_loads_bare_names_only_as_diffsynth_writes_them(infix, status):
    stem = "transformer_blocks.0.img_mlp.net.2"
    tensors = {
        f"{stem}.lora_A{infix}.weight": randn(2, 32),
        f"{stem}.lora_B{infix}.weight": randn(8, 2),
    }
    run("verify", save(tensors, "in.safetensors"), "--for", "diffusers", status=status)


def test_a_second_original_name_reaches_a_base_in_diffusers_names():
    model = SPECIMENS["hunyuan-video"].model
    model.save_pretrained("base")
    weight = model.transformer_blocks[0].ff.net[2].weight
    tensors, change = pair("lora_unet_double_blocks_0_img_mlp_fc2", *weight.shape)
    convert("base", "out/", "--lora", save(tensors, "lora.safetensors"))
    merged = load(f"out/{WEIGHTS}")["transformer_blocks.0.ff.net.2.weight"]
    torch.testing.assert_close(merged, weight + change)


def test_attention_that_fits_flux_and_qwen_image_gets_the_prefix_that_both_load():
    save(
        pair("diffusion_model.transformer_blocks.0.attn.to_q", 3072, 3072, rank=1)[0],
        "in.safetensors",
    )
    run("lora", "convert", "in.safetensors", "out.safetensors", "--for", "comfyui")
    assert "transformer.transformer_blocks.0.attn.to_q.alpha" in load("out.safetensors")
