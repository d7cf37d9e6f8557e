"""Whatever reaches the Hub takes its options. The server is the tests' own."""

from pathlib import Path

import pytest
import torch

import weightcast
from support import models
from support.adapters import pair
from support.command import run
from support.hub import TOKEN
from support.hub_fixtures import hub, read_folder
from support.libraries import assert_same, randn, save

__all__ = ["hub"]


@pytest.mark.usefixtures("hub")
def test_a_private_model_goes_up_and_loads_from_a_branch():
    versions = {"main": {"x": randn(4)}, "next": {"x": randn(4, seed=1)}}
    for revision, weights in versions.items():
        save(weights, "model.safetensors")
        weightcast.push("model.safetensors", "m", private=True, token=TOKEN, revision=revision)
    with pytest.raises(weightcast.HubError):
        weightcast.open("hf://ada/m")
    for revision, weights in versions.items():
        options = {"token": TOKEN, "revision": revision, "cache_dir": Path("mine")}
        assert_same(weightcast.load("hf://ada/m", "torch", **options), weights)
    assert Path("mine/models--ada--m").is_dir()

    for force in (False, True):
        pulled = weightcast.pull("ada/m", include="*.safetensors", force_download=force, **options)
        assert [each["transferred"] for each in pulled["files"]] == [force]


def test_a_lora_may_be_an_address_with_a_strength(hub):
    up, down, base = randn(8, 2), randn(2, 8, seed=1), randn(8, 8, seed=2)
    lora = save({"fc.lora_A.weight": down, "fc.lora_B.weight": up}, "lora.safetensors")
    hub.add("ada/style", {lora: Path(lora).read_bytes()})
    source = save({"fc.weight": base}, "base.safetensors")
    merged = weightcast.load(source, "torch", loras="hf://ada/style/lora.safetensors:0.5")
    assert merged["fc.weight"].allclose(base + 0.5 * up @ down, atol=1e-6)


def test_token_false_sends_no_stored_token(hub, monkeypatch):
    path = save({"x": randn(2)}, "model.safetensors")
    hub.add("ada/mine", {path: Path(path).read_bytes()}, private=True)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    with pytest.raises(weightcast.HubError):
        weightcast.open("hf://ada/mine", token=False)
    assert list(weightcast.open("hf://ada/mine", token=True)) == ["x"]


def test_combining_takes_the_loras_of_a_revision(hub):
    for branch, alpha in (("main", 1.0), ("next", 3.0)):
        lora, change = pair("lora_unet_fc", 8, 8, alpha=alpha)
        hub.add(
            "ada/style", {"a.safetensors": Path(save(lora, "a.safetensors")).read_bytes()}, branch
        )
    address = "hf://ada/style/a.safetensors"
    weightcast.lora.combine([address], "python.safetensors", revision="next")
    run("lora", "combine", address, "command.safetensors", "--revision=next")
    for path in ("python.safetensors", "command.safetensors"):
        merged = weightcast.load({"fc.weight": torch.zeros(8, 8)}, "torch", loras=path)
        assert merged["fc.weight"].allclose(change.float(), atol=1e-6)


def test_a_model_takes_the_configs_of_its_revision_and_its_subfolder(hub):
    for branch, epsilon in (("main", 1e-6), ("next", 0.5)):
        model = models.language_model(num_hidden_layers=1, rms_norm_eps=epsilon)
        model.generation_config.eos_token_id = [2, 7]
        model.save_pretrained("repository/x/y")
        hub.add("ada/m", read_folder("repository") | {"config.json": b"{}"}, branch)
    for config in (None, "ada/m"):
        options = {"config": config, "subfolder": "x/y", "revision": "next"}
        ours = weightcast.load_model(type(model), "hf://ada/m", **options)
        assert torch.equal(models.output_of(ours), models.output_of(model))
        assert ours.generation_config.eos_token_id == [2, 7]
    with pytest.raises(weightcast.IoError, match="does not exist"):
        weightcast.load_model(type(model), "repository/x/y", config="configs/missing.json")
