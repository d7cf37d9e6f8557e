"""MiniMax H3's fused projections, which its maker interleaves and single files stack."""

import dataclasses
import json
from pathlib import Path

import pytest
import torch

from support.command import convert, refused, run
from support.family_checks import random_lora, save_lora
from support.libraries import assert_same, load, save
from support.models import weights_of
from support.video_specimens import SPECIMENS

HEADS, HEAD_SIZE = 8, 8
SIZES = {"num_attention_heads": HEADS, "attention_head_dim": HEAD_SIZE, "rope_freq_dim": 1}
H3 = dataclasses.replace(SPECIMENS["minimax-h3"], config=SPECIMENS["minimax-h3"].config | SIZES)
WEIGHTS = "diffusion_pytorch_model.safetensors"


def with_qkv(tensors, change):
    return {name: change(tensor) if "qkv" in name else tensor for name, tensor in tensors.items()}


def interleaved(tensors):
    def by_head(weight):
        return weight.unflatten(0, (3, HEADS, HEAD_SIZE)).transpose(0, 1).flatten(0, 2)

    return with_qkv(tensors, by_head)


def in_folder(tensors, **config):
    Path("maker").mkdir()
    save(tensors, "maker/model.safetensors")
    Path("maker/config.json").write_text(json.dumps(config))
    return "maker"


@pytest.fixture
def stacked():
    return load(H3.single_file())


def test_verify_finds_interleaved_rows(stacked):
    options = ("verify", save(interleaved(stacked), "in.safetensors"), "--for", "comfyui", "--qkv")
    assert "these are interleaved" in run(*options, "interleaved", status=1).stdout
    run(*options, "stacked")


def test_the_makers_folder_is_read_as_interleaved(stacked):
    maker = in_folder(interleaved(stacked), _class_name="MiniMaxH3DiTModel")
    convert(maker, "back/", "--layout", "diffusers")
    assert_same(load(f"back/{WEIGHTS}"), weights_of(H3.model))
    convert(maker, "file.safetensors")
    convert("file.safetensors", "again.safetensors", "--for", "comfyui")
    assert_same(load("file.safetensors"), stacked)
    assert_same(load("again.safetensors"), stacked)


def test_the_makers_pipeline_is_renamed_one_component_at_a_time(stacked):
    Path("pipeline").mkdir()
    maker = in_folder(interleaved(stacked), _class_name="MiniMaxH3DiTModel")
    Path(maker).rename("pipeline/transformer")
    Path("pipeline/model_index.json").write_text('{"transformer": ["diffusers", "Maker"]}')
    job = "pipeline", "back/", "--layout", "diffusers"
    assert "--component transformer" in refused("convert", *job)
    convert(*job, "--component", "transformer")
    assert_same(load(f"back/{WEIGHTS}"), weights_of(H3.model))


def test_a_folder_that_states_no_order_needs_the_option(stacked):
    folder = in_folder(interleaved(stacked))
    assert "--qkv interleaved" in refused("convert", folder, "out.safetensors", "--for", "comfyui")
    convert(folder, "out.safetensors", "--for", "comfyui", "--qkv", "interleaved")
    assert_same(load("out.safetensors"), stacked)


@pytest.mark.parametrize("arrange", [interleaved, dict])
def test_trained_values_show_the_order(stacked, arrange):
    sizes = torch.tensor([1, 1.3, 0.7]).repeat_interleave(HEADS * HEAD_SIZE)[:, None]
    trained = with_qkv(stacked, lambda weight: weight * sizes)
    for source in (save(arrange(trained), "in.safetensors"), in_folder(arrange(trained))):
        convert(source, "out.safetensors", "--for", "comfyui", "--force")
        assert_same(load("out.safetensors"), trained)


def test_a_lora_is_merged_in_the_order_of_the_makers_folder(stacked):
    factors, merged = random_lora(H3)
    maker = in_folder(interleaved(stacked), _class_name="MiniMaxH3DiTModel")
    convert(maker, "out/", "--lora", save_lora(factors, "lora.safetensors"))
    merged.save_pretrained("merged")
    convert("merged", "merged.safetensors", "--layout", "original")
    (result,) = Path("out").glob("*.safetensors")
    torch.testing.assert_close(load(result), interleaved(load("merged.safetensors")))


def test_a_lora_for_the_full_model_is_not_merged_into_a_pruned_one(stacked):
    pruned = {name: tensor for name, tensor in stacked.items() if "time_embedder" not in name}
    pruned |= {
        name: pruned[name][:, :8].clone() for name in pruned if "adaln_proj.linear.weight" in name
    }
    base = save(pruned | {"adaln_t_table": torch.zeros(1025, 8)}, "pruned.safetensors")
    lora = save_lora(
        random_lora(H3, ["transformer_blocks.0.adaln_proj.linear", "proj_in"])[0],
        "lora.safetensors",
    )
    assert "adaln_proj" in refused("convert", base, "out.safetensors", "--lora", lora)
