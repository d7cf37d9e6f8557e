"""A graph above 2 GiB takes new weights in memory, where protobuf cannot hold them."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from onnx import TensorProto, helper

from support.graphs import save_onnx, value
from support.running import run_graph, runtimes_of_this_environment

__all__ = ["runtimes_of_this_environment"]


@pytest.mark.parametrize(
    ("runtime", "tables", "data", "needs_files"),
    [
        ("onnxruntime", 2, "data", False),
        ("onnxruntime", 2, "model.onnx_data", True),
        ("onnxruntime", 1, "data", True),
        ("openvino", 2, "data", True),
    ],
)
def test_new_weights_above_2_gib(runtime, tables, data, needs_files, monkeypatch):
    table = np.zeros((140_000 // tables, 4096), np.float32)
    with open(data, "wb") as old:
        old.truncate(tables * table.nbytes)
    ids = np.array([0, 77, len(table) - 1])
    table[ids] = np.random.default_rng(0).standard_normal((3, 4096))
    names = [f"embed{i}" for i in range(tables)]
    stored, nodes = [], []
    for i, name in enumerate(names):
        tensor = TensorProto(name=f"{name}.weight", dims=table.shape, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        for key, each in {
            "location": data,
            "offset": i * table.nbytes,
            "length": table.nbytes,
        }.items():
            tensor.external_data.add(key=key, value=str(each))
        stored.append(tensor)
        nodes.append(helper.make_node("Gather", [tensor.name, "ids"], [name], f"/{name}/Gather"))
    outputs = [value(name, table[ids]) for name in names]
    save_onnx("model.onnx", nodes, [value("ids", ids)], outputs, stored)
    new = {f"{name}.weight": table + i for i, name in enumerate(names)}
    safetensors.numpy.save_file(new, "new.safetensors")

    monkeypatch.setenv("TMPDIR", "scratch")
    if needs_files:
        Path("scratch").mkdir()
    found = run_graph("model.onnx", {"ids": ids}, "--weights=new.safetensors", "--runtime", runtime)
    for i, name in enumerate(names):
        np.testing.assert_array_equal(found[name], table[ids] + i)
    assert not list(Path().glob("scratch/*"))
