"""Whatever reaches the Hub takes its options. The server is the tests' own."""

from pathlib import Path

import pytest

import weightcast
from support.hub import TOKEN
from support.hub_fixtures import hub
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
