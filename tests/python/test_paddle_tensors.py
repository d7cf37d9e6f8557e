"""Paddle's tensors in and out, judged by its layers' outputs. It has an interpreter of its own."""

import os
import subprocess

import numpy as np
import pytest
import torch
from torch import nn

import weightcast
from support import environments
from support.command import ROOT
from support.libraries import assert_same, load, randn, save
from support.models import randomised

pytestmark = pytest.mark.other_environment

NET = """
import sys
import numpy as np, paddle, weightcast
from paddle import nn

def made():
    layers = {"table": nn.Embedding(8, 8), "fc": nn.Linear(8, 8), "norm": nn.BatchNorm1D(8)}
    net = nn.Sequential(*layers.items(), ("out", nn.Linear(8, 8, bias_attr=False)))
    net.eval()
    return net

def filled(state):
    net = made()
    assert net.set_state_dict(state) == ([], [])
    return net

def output(net):
    return net(paddle.arange(8)).numpy()
"""


def in_paddle(script):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "build/python")}
    line = [environments.python_of("paddle"), "-c", NET + script]
    subprocess.run(line, env=environment, check=True)


def torch_net():
    net = nn.Sequential()
    layers = {"table": nn.Embedding(8, 8), "fc": nn.Linear(8, 8), "norm": nn.BatchNorm1d(8)}
    for name, layer in (layers | {"out": nn.Linear(8, 8, bias=False)}).items():
        net.add_module(name, layer)
    return randomised(net).eval()


def test_paddle_gets_and_gives_tensors_without_torch():
    tensors = {"w": randn(3, 4).bfloat16(), "h": randn(2).half(), "ids": torch.arange(3)}
    save(tensors, "in.safetensors")
    in_paddle("""
loaded = weightcast.load("in.safetensors", "paddle", device="cpu")
assert loaded["w"].dtype == paddle.bfloat16 and "torch" not in sys.modules
weightcast.save(loaded, "out.safetensors")
""")
    assert_same(load("out.safetensors"), tensors)


@torch.no_grad()
def test_square_layers_compute_the_same_on_every_way_in_and_out():
    theirs = torch_net()
    theirs.norm.num_batches_tracked = None
    save(theirs.state_dict(), "torch.safetensors")
    np.save("expected.npy", theirs(torch.arange(8)))
    in_paddle("""
stated = {"linear": "out.*", "not_linear": "table.*"}
with np.testing.assert_raises_regex(weightcast.UnsupportedError, "out.weight"):
    weightcast.load("torch.safetensors", "paddle")
net = filled(weightcast.load("torch.safetensors", "paddle", **stated))
paddle.save(net.state_dict(), "own.pdparams")
weightcast.save(net.state_dict(), "ours.pdparams")
weightcast.save(net.state_dict(), "raw.pdparams", raw=True)
weightcast.save(net.state_dict(), "back.safetensors")
weightcast.save(weightcast.load("own.pdparams", "paddle"), "again.safetensors")
arrays = paddle.load("own.pdparams", return_numpy=True)
weightcast.save(arrays, "arrays.safetensors", paddle_layout=True, **stated)
for state in (
    net.state_dict(),
    weightcast.load("own.pdparams", "paddle"),
    weightcast.load("own.pdparams", "paddle", raw=True),
    weightcast.load("back.safetensors", "paddle"),
    paddle.load("ours.pdparams"),
    paddle.load("raw.pdparams"),
):
    np.testing.assert_allclose(output(filled(state)), np.load("expected.npy"), atol=1e-5)
""")
    for path in ("back.safetensors", "again.safetensors", "arrays.safetensors"):
        assert_same(load(path), theirs.state_dict())


def test_only_matrices_decide_the_layout_of_a_mixed_dict():
    in_paddle("""
matrix = np.arange(4.0).reshape(2, 2)
loaded = weightcast.load({"fc.weight": matrix, "step": paddle.ones([1])})
assert np.array_equal(loaded["fc.weight"], matrix)
mixed = {"a.weight": matrix, "b.weight": paddle.ones([2, 2])}
np.testing.assert_raises_regex(weightcast.UsageError, "paddle_layout", weightcast.load, mixed)
""")


def test_only_a_guess_that_a_loader_can_catch_is_made(caplog):
    with pytest.raises(weightcast.UnsupportedError, match="not-linear"):
        weightcast.load({"mystery.weight": randn(4, 4)}, paddle_layout=True)
    path = save({"mystery.weight": randn(4, 6)}, "in.safetensors")
    weightcast.load(path, paddle_layout=True)
    assert [each.levelname for each in caplog.records if "guessed" in each.message] == ["WARNING"]
    with pytest.raises(weightcast.UsageError, match="pass it to open"):
        weightcast.load(weightcast.open(path), paddle_layout=True)
