"""Files written by other people's tools, against hashes taken with each format's own library."""

import json
from pathlib import Path

import pytest

from support.command import convert, refused, run, tensors

# No other format holds their weights as they are stored.
QUANTIZED_GRAPHS = ("int4_qdq.onnx", "qlstm_scan.onnx")


def pytest_generate_tests(metafunc):
    folder = Path(metafunc.config.getoption("samples")).resolve()
    entries = json.loads((folder / "expected.json").read_text())
    readable = metafunc.function is not test_what_has_no_tensors_to_give_is_refused
    chosen = [name for name in entries if (entries[name]["tensors"] is not None) == readable]
    assert chosen
    metafunc.parametrize(
        ("path", "expected"),
        [pytest.param(folder / name, entries[name], id=name) for name in chosen],
    )


def test_stored_tensors_match(path, expected):
    found = tensors(path, "--raw", "--hash")
    assert len(found) == expected.get("count", len(expected["tensors"]))
    for name, entry in expected["tensors"].items():
        assert {key: found[name][key] for key in entry} == entry, name


def test_the_weights_convert_without_loss(path, expected):
    output = "out.gguf" if path.suffix == ".gguf" else "out.pt"
    options = ["--type", "f32"] if path.name in QUANTIZED_GRAPHS else []
    assert convert(path, output, *options)["tensors"] or not expected["tensors"]
    run("diff", path, output)


def test_what_has_no_tensors_to_give_is_refused(path, expected):
    assert "Python objects" in refused("inspect", path)
