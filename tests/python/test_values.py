"""Loading gives a model's true values, or refuses."""

import json
from pathlib import Path

import pytest
import torch

import weightcast
from support.adapters import pair
from support.libraries import assert_same, randn, save


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        ("bf16", {}),
        ("bf16", {"dtype": torch.bfloat16}),
        ("f8_e4m3", {}),
        ("f8_e4m3", {"dtype": torch.bfloat16}),
        ("q4_k", {"packed": True}),
    ],
)
def test_a_small_change_outlasts_loading(stored, options):
    name = "base.gguf" if stored == "q4_k" else "base.safetensors"
    weightcast.save({"fc.weight": 0.02 * randn(1024, 1024, seed=7)}, name, type=stored)
    lora, change = pair("fc", 1024, 1024, size=0.002)
    before = weightcast.load(name, "torch", torch.float32)["fc.weight"]
    after = weightcast.load(name, "torch", loras=[(lora, 1.0)], **options)["fc.weight"].float()
    assert ((after - before) * change).sum() / change.square().sum() == pytest.approx(1, abs=0.1)


def test_codes_of_an_unknown_method_load_only_raw():
    stored = {"fc.weight": torch.ones(8, 8, dtype=torch.int8), "fc.scale": torch.ones(8, 1)}
    Path("in").mkdir()
    save(stored, "in/model.safetensors")
    Path("in/config.json").write_text(json.dumps({"quantization_config": {"quant_method": "new"}}))
    with pytest.raises(weightcast.UnsupportedError, match="quant_method 'new'"):
        weightcast.load("in", "torch")
    assert_same(weightcast.load("in", "torch", raw=True), stored)
