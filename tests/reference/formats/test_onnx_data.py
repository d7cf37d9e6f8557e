"""What saving a graph does to the data files around it."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.external_data_helper import set_external_data
from safetensors.numpy import save_file

from support.command import convert, refused, run
from support.graphs import assert_computes, save_matmul

WEIGHT = np.random.default_rng(0).normal(size=(64, 48)).astype(np.float32)
EYE = {"x": np.eye(64, dtype=np.float32)}


def save_with_data(path, location):
    return save_matmul(path, WEIGHT, save_as_external_data=True, location=location)


@pytest.mark.parametrize(
    ("source", "output"),
    [("m/model.onnx", "m/model.onnx"), ("m", "m/"), ("m/../m/model.onnx", "m/model.onnx")],
)
def test_the_old_data_goes_with_the_graph_that_is_replaced(source, output):
    save_with_data("m/model.onnx", "weights.pb")
    assert "'weights.pb'" in run("convert", source, output, "--force", "--dry-run").stderr
    convert(source, output, "--type", "f16")
    assert sorted(os.listdir("m")) == ["model.onnx", "model.onnx_data"]
    assert_computes("m/model.onnx", EYE, WEIGHT.astype(np.float16))


@pytest.mark.parametrize("is_damaged", [False, True])
def test_data_that_another_graph_may_need_stays(is_damaged):
    save_with_data("model.onnx", "weights.pb")
    graph = Path("model.onnx").read_bytes()
    Path("backup.onnx").write_bytes(graph[:-1] if is_damaged else graph)
    convert("model.onnx", "model.onnx", "--type", "f16")
    Path("backup.onnx").write_bytes(graph)
    assert_computes("backup.onnx", EYE, WEIGHT)


def test_data_that_another_graph_needs_is_not_written_over():
    shutil.copy(save_with_data("model.onnx", "model.onnx_data"), "backup.onnx")
    error = refused("convert", "model.onnx", "model.onnx", "--type", "f16", "--force")
    assert "holds the weights of backup.onnx" in error


def test_data_behind_a_link_is_not_written_over():
    os.rename(
        Path(save_with_data("b.onnx", "b.onnx_data")).with_suffix(".onnx_data"), "a.onnx_data"
    )
    os.symlink("a.onnx_data", "b.onnx_data")
    error = refused("convert", "b.onnx", "a.onnx", "--type", "f16", "--force")
    assert "holds the weights of b.onnx" in error


def test_a_checkpoint_that_the_graph_pointed_into_stays():
    save_file({"w": WEIGHT}, "model.safetensors")
    model = onnx.load(save_matmul("model.onnx", WEIGHT))
    offset = os.path.getsize("model.safetensors") - WEIGHT.nbytes
    set_external_data(model.graph.initializer[0], "model.safetensors", offset, WEIGHT.nbytes)
    model.graph.initializer[0].ClearField("raw_data")
    Path("model.onnx").write_bytes(model.SerializeToString())
    convert("model.onnx", "model.onnx")
    assert sorted(os.listdir()) == ["model.onnx", "model.onnx_data", "model.safetensors"]
    assert_computes("model.onnx", EYE, WEIGHT)


def test_a_graph_is_taken_from_a_folder_without_opening_its_checkpoint():
    save_matmul("in/onnx/decoder_model.onnx", WEIGHT)
    save_matmul("in/onnx/encoder_model.onnx", -WEIGHT)
    save_file({"w": WEIGHT}, "in/model.safetensors")
    convert("in", "out/", "--format", "onnx", "--component", "encoder_model")
    assert_computes("out/onnx/encoder_model.onnx", EYE, -WEIGHT)
