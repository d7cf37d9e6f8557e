"""A config that would stay beside new weights must not differ by what only one of the two says."""

import json
from pathlib import Path

import pytest

from support.command import convert, refused
from support.hub_fixtures import weights, write_folder


def folder(name, **settings):
    config = json.dumps({"model_type": "toy", "transformers_version": "5.0.0", **settings})
    return write_folder(name, {"config.json": config.encode(), "model.safetensors": weights(4)})


@pytest.mark.parametrize(
    ("old", "new", "setting"),
    [
        ({"scale_logits": True}, {}, "scale_logits"),
        ({}, {"scale_logits": True}, "scale_logits"),
        ({"depths": [2]}, {"depths": [2, 2], "transformers_version": "4.0.0"}, "depths/1"),
    ],
)
def test_a_setting_that_only_one_config_has(old, new, setting):
    folder("old", **old)
    error = refused("convert", folder("new", **new), "old/model.safetensors", "--force")
    assert f"its {setting} does not fit" in error


def test_another_version_may_spell_out_a_default():
    folder("old")
    source = folder("new", use_cache=True, transformers_version="5.1.0")
    convert(source, "old/model.safetensors", "--type", "f16")
    assert Path("old/model.safetensors").stat().st_size < len(weights(4))
