"""A graph above 2 GiB takes new weights in memory, where protobuf cannot hold them."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from onnx import TensorProto, helper

from support.graphs import RUNTIMES, save_onnx, value
from support.running import run_graph, runtimes_of_this_environment

__all__ = ["runtimes_of_this_environment"]

SHAPE = (140_000, 4096)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_new_weights_above_2_gib(runtime, monkeypatch):
    table = np.zeros(SHAPE, np.float32)
    with open("data", "wb") as old:
        old.truncate(table.nbytes)
    stored = TensorProto(name="embed.weight", dims=SHAPE, data_type=TensorProto.FLOAT)
    stored.data_location = TensorProto.EXTERNAL
    stored.external_data.add(key="location", value="data")
    ids = np.array([0, 77, SHAPE[0] - 1])
    node = helper.make_node("Gather", ["embed.weight", "ids"], ["rows"], name="/embed/Gather")
    save_onnx("m.onnx", [node], [value("ids", ids)], [value("rows", table[ids])], [stored])
    table[ids] = np.random.default_rng(0).standard_normal((3, SHAPE[1]))
    safetensors.numpy.save_file({"embed.weight": table}, "new.safetensors")

    Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", "scratch")
    outputs = run_graph("m.onnx", {"ids": ids}, "--weights=new.safetensors", "--runtime", runtime)
    np.testing.assert_array_equal(outputs["rows"], table[ids])
    assert not list(Path("scratch").iterdir())
