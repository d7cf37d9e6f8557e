"""Shards that hold a tensor twice."""

import json

import pytest

from support.command import refused
from support.hub_fixtures import write_folder
from support.libraries import read
from support.outputs import weights


def shards(second_value, listed):
    names = [f"model-0000{i}-of-00002.safetensors" for i in (1, 2)]
    index = json.dumps({"weight_map": {"a": names[0], "b": names[listed], "c": names[1]}})
    files = {names[0]: weights(1, "ab"), names[1]: weights(second_value, "bc")}
    return write_folder("m", files | {"model.safetensors.index.json": index.encode()})


@pytest.mark.parametrize(("second_value", "listed"), [(1, 0), (2, 1)])
def test_the_copy_that_all_loaders_take_is_read(second_value, listed):
    assert read(shards(second_value, listed))["b"].unique().item() == second_value


def test_copies_that_loaders_disagree_on_are_refused():
    assert "other values for tensor 'b'" in refused("convert", shards(2, 0), "out.safetensors")
