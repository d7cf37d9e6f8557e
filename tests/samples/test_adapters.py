"""Adapters and embeddings written by other people's tools."""

from pathlib import Path

import pytest
import torch

from support.adapters import merged
from support.command import refused, report, run
from support.libraries import assert_same, load


@pytest.fixture
def samples(request):
    return request.config.invocation_params.dir / Path(request.config.getoption("samples"))


def test_the_peft_adapter_merges_with_its_whole_tables(samples):
    path = samples / "safetensors/peft_tiny_llama_adapter.safetensors"
    assert report("inspect", path)["lora"]["dialect"] == "peft"
    stored = {name.removeprefix("base_model.model."): each for name, each in load(path).items()}
    expected = {name: each for name, each in stored.items() if "lora_" not in name}
    for name, down in stored.items():
        if "lora_A" in name:
            expected[name.replace(".lora_A", "")] = stored[name.replace("_A", "_B")] @ down
    assert len(expected) > 2
    base = {name: torch.ones_like(each) for name, each in expected.items()}
    for name, weight in merged(base, path, options=["--lora-alpha", 8]).items():
        torch.testing.assert_close(weight, expected[name] + (name not in stored))


@pytest.mark.parametrize(
    "name", ["pytorch/lora_text_encoder_list.pt", "safetensors/lora_disney.safetensors"]
)
def test_a_nameless_lora_is_refused_with_the_reason(samples, name):
    assert "numbered and not named" in refused("lora", "convert", samples / name, "o.safetensors")
    assert "numbered and not named" in report("inspect", samples / name)["lora"]["problem"]


def test_the_embedding_keeps_its_token(samples):
    path = samples / "pytorch/textual_inversion_embeds.bin"
    run("lora", "convert", path, "birb.pt")
    run("lora", "convert", "birb.pt", "learned_embeds.safetensors")
    vector = torch.load(path, map_location="cpu", weights_only=True)["<birb-style>"]
    assert_same(load("learned_embeds.safetensors"), {"<birb-style>": vector[None]})
