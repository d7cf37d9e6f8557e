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
