"""`run`, on the runtimes of this Python environment."""

import sys

import numpy as np
import pytest

from support.command import report


@pytest.fixture(autouse=True)
def runtimes_of_this_environment(monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    for name in ["CONDA_PREFIX", "WEIGHTCAST_ONNXRUNTIME", "WEIGHTCAST_OPENVINO"]:
        monkeypatch.delenv(name, raising=False)


def run_graph(graph, inputs, *options):
    """The outputs by name, in the graph's order."""
    np.savez("inputs.npz", **inputs)
    report("run", graph, "--input", "inputs.npz", "--output", "outputs.npz", "--force", *options)
    return dict(np.load("outputs.npz"))
