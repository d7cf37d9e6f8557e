"""The commands of docs/recipes.md, with their results judged by the real libraries."""

import os
from pathlib import Path

import diffusers
import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard

from support import graphs, models, pipelines, stand_ins
from support.adapters import assert_same_change, pair
from support.command import ROOT, convert
from support.converters import from_original
from support.examples import Block, Reader, sections_of
from support.hub_fixtures import client, read_folder
from support.libraries import (
    assert_same,
    gguf_fields,
    gguf_tensors,
    load,
    paddle,
    randn,
    relative_error,
    save,
)
from support.models import output_of, weights_of
from support.pages import Page
from support.running import runtimes_of_this_environment

__all__ = ["runtimes_of_this_environment"]

RECIPES = list(sections_of(ROOT / "docs/recipes.md").values())
COMFYUI, RELEASE, PADDLE, CHECKPOINT, ONNX, PROGRAMS = RECIPES


@pytest.fixture
def reader(hub, monkeypatch):
    return Reader(hub, monkeypatch)


def test_a_checkpoint_and_two_loras_become_a_gguf_of_a_size(reader):
    model = models.flux(
        num_layers=3, num_single_layers=4, attention_head_dim=128, axes_dims_rope=(16, 56, 56)
    )
    save(weights_of(model), "hub.safetensors")
    convert("hub.safetensors", "flux1-dev.safetensors", "--layout", "original")
    style, on_qkv = pair("lora_unet_double_blocks_1_img_attn_qkv", 768, 256, alpha=2.0, size=0.3)
    save(style, "style.safetensors")
    down, up = 0.2 * randn(4, 256), 0.2 * randn(256, 4, seed=1)
    layer = "single_transformer_blocks.2.attn.to_k"
    face = {f"transformer.{layer}.lora_A.weight": down, f"transformer.{layer}.lora_B.weight": up}
    save(face, "face.safetensors")
    original = load("flux1-dev.safetensors")
    original["double_blocks.1.img_attn.qkv.weight"] += 0.8 * on_qkv
    expected = from_original(model, original)
    expected[f"{layer}.weight"] = expected[f"{layer}.weight"] + up @ down

    # The model is a thousandth of Flux's size, and so is the limit.
    reader.follow([Block("sh", block.text.replace("8GB", "8MB")) for block in COMFYUI])

    assert 7.9e6 < os.path.getsize("flux1-dev.gguf") <= 8e6
    assert gguf_fields("flux1-dev.gguf")["general.architecture"] == "flux"
    assert len({each.tensor_type for each in gguf_tensors("flux1-dev.gguf").values()}) > 3
    actual = from_original(model, load("flux1-dev.gguf"))
    assert sorted(actual) == sorted(expected)
    assert max(relative_error(actual[name], expected[name]) for name in expected) < 0.16
    flat = [torch.cat([each[name].flatten() for name in expected]) for each in (actual, expected)]
    assert f"RMS error {100 * relative_error(*flat):#.3g}% overall" in reader.printed[-1]
    assert "missing" not in reader.printed[-1]
    assert Page(Path("lost.html").read_text()).elements["svg"]


def test_a_release_reaches_the_hub_with_its_card(reader, hub):
    model = models.flux(
        num_layers=1, num_single_layers=1, attention_head_dim=128, axes_dims_rope=(16, 56, 56)
    )
    save(weights_of(model), "flux1-dev.safetensors")

    reader.follow(RELEASE)

    pushed = client(hub).list_repo_files("ada/flux1-dev-quantized")
    names = [name for name in pushed if name.startswith("flux1-dev-")]
    assert sorted(Path(name).suffix for name in names) == [".gguf"] * 3 + [".safetensors"] * 2
    card = ModelCard.load("release/README.md")
    assert card.data.base_model_relation == "quantized"
    assert all(f"| [{name}]" in card.text for name in names)
    assert "not measured" not in card.text


def test_a_paddle_lora_reaches_the_hub_and_diffusers_loads_it_from_there(reader, hub):
    reader.follow(PADDLE)

    assert hub.repositories["ada/my-lora"].private
    folder = client(hub).snapshot_download("ada/my-lora", cache_dir="cache")
    card = ModelCard(Path(folder, "README.md").read_text()).data
    assert (card.base_model_relation, card.instance_prompt) == ("adapter", "sks dog")
    assert card.base_model == "stable-diffusion-v1-5/stable-diffusion-v1-5"
    pipeline = pipelines.build("sd1")
    base = weights_of(pipeline.unet)
    expected = dict(base)
    for stem, change in paddle("lora_changes", "paddle_lora_weights.pdparams").items():
        name = stem.replace("processor.", "").removesuffix("_lora") + ".weight"
        expected[name] = base[name] + torch.from_numpy(change)
    pipeline.load_lora_weights(folder)
    pipeline.fuse_lora(components=["unet"])
    pipeline.unload_lora_weights()
    assert_same_change(weights_of(pipeline.unet), expected, base)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_an_old_checkpoint_becomes_a_pipeline_and_nothing_in_it_runs(reader):
    checkpoint = torch.load(stand_ins.path_of("old.ckpt"))
    torch.save(checkpoint | {"callbacks": MakesAFolder()}, "old.ckpt")

    reader.follow(CHECKPOINT)

    assert not Path("ran").exists()
    assert "could run code" in reader.printed[0]
    assert "ok: " in reader.printed[-1]
    expected = pipelines.build("sd1")
    expected.unet.load_state_dict(
        {name: each / 2 for name, each in weights_of(expected.unet).items()}
    )
    actual = diffusers.DiffusionPipeline.from_pretrained("old-diffusers")
    actual.set_progress_bar_config(disable=True)
    assert_same(weights_of(actual.unet), weights_of(expected.unet))
    pipelines.assert_same_pictures(
        *(pipelines.theirs(each, steps=2) for each in (actual, expected))
    )


@pytest.mark.other_environment
def test_an_onnx_model_from_the_hub_is_saved_and_runs_on_both_runtimes(reader):
    reader.follow(ONNX)

    inputs = dict(np.load("hello.npz"))
    (expected,) = graphs.run_in(
        "onnxruntime", stand_ins.path_of("minilm") / "onnx/model.onnx", inputs
    )
    assert sorted(read_folder("minilm")) == ["config.json", "onnx/model.onnx"]
    graphs.assert_computes("minilm/onnx/model.onnx", inputs, expected)
    for runtime, printed in zip(graphs.RUNTIMES, reader.printed[-3:-1], strict=True):
        assert f"  {runtime} " in printed
        actual = np.load(f"{runtime}.npz")["last_hidden_state"]
        np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert "0 over the tolerance" in reader.printed[-1]


def test_a_program_links_the_installed_library_and_python_loads_what_it_wrote(reader):
    reader.follow(PROGRAMS)

    # The page shows the copy that the build compiles and lints.
    assert (
        Path("app/quantize.cpp")
        .read_text()
        .endswith((ROOT / "tests/consumer/quantize.cpp").read_text())
    )
    assert 0.002 < float(reader.printed[-1].split()[-1]) < 0.007
    original, loaded = stand_ins.denoiser("flux"), reader.names["transformer"]
    assert loaded.transformer_blocks[0].attn.to_q.weight.packed_type == "Q8_0"
    assert 0 < relative_error(output_of(loaded.float()), output_of(original)) < 0.03
