"""Reading and saving OpenVINO IR, judged by the openvino and nncf packages."""

import os
from pathlib import Path

import nncf
import numpy as np
import openvino
import pytest
from openvino import opset13 as ops
from safetensors.numpy import load_file, save_file

from support.command import convert, refused, report, run, tensors
from support.graphs import assert_computes, run_in

RANDOM = np.random.default_rng(0)
WEIGHT = RANDOM.normal(size=(48, 64)).astype(np.float32)
X = {"x": RANDOM.normal(size=(3, 64)).astype(np.float32)}
IDENTITY = {"x": np.eye(64, dtype=np.float32)}


def linear(weight=WEIGHT, transposed=True):
    x = ops.parameter(openvino.PartialShape("[1..64, 64]"), np.float32, name="x")
    stored = ops.constant(weight if transposed else weight.T.copy(), name="self.fc.weight")
    y = ops.matmul(x, stored, False, transposed)
    y.output(0).get_tensor().set_names({"y"})
    return openvino.Model([y], [x])


def save(model, path="in.xml", half=False):
    openvino.save_model(model, path, compress_to_fp16=half)
    return path


def test_fp16_weights_have_their_own_names():
    convert(save(linear(), half=True), "out.safetensors")
    weights = load_file("out.safetensors")
    assert list(weights) == ["fc.weight"]
    np.testing.assert_array_equal(weights["fc.weight"], WEIGHT.astype(np.float16), strict=True)
    assert list(tensors("in.xml", "--raw")) == ["self.fc.weight_compressed"]


def test_new_weights_stay_fp16_and_must_fit_it():
    save(linear(), half=True)
    save_file({"fc.weight": 2 * WEIGHT}, "new.safetensors")
    convert("in.xml", "out.xml", "--weights", "new.safetensors")
    assert os.path.getsize("out.bin") == os.path.getsize("in.bin")
    assert_computes("out.xml", X, X["x"] @ (2 * WEIGHT).astype(np.float16).T)
    save_file({"fc.weight": 1e6 * WEIGHT}, "new.safetensors")
    error = refused("convert", "in.xml", "big.xml", "--weights", "new.safetensors")
    assert "tensor 'fc.weight': overflow" in error


@pytest.mark.parametrize(
    ("mode", "group", "transposed"),
    [
        ("INT8_ASYM", None, True),
        ("INT8_SYM", None, False),
        ("INT4_ASYM", 16, True),
        ("INT4_ASYM", 16, False),
        ("INT4_SYM", 32, True),
        ("INT4_SYM", -1, True),
        ("NF4", 16, True),
        ("MXFP4", 32, True),
        ("FP8_E4M3", 32, True),
    ],
)
def test_what_nncf_compressed(mode, group, transposed):
    options = {"group_size": group, "all_layers": True} if group else {}
    mode = nncf.CompressWeightsMode[mode]
    save(nncf.compress_weights(linear(transposed=transposed), mode=mode, **options))
    (computed,) = run_in("openvino", "in.xml", IDENTITY)
    assert "--type f32" in refused("convert", "in.xml", "out.safetensors")
    convert("in.xml", "out.safetensors", "--type", "f32")
    (read,) = load_file("out.safetensors").values()
    np.testing.assert_allclose(read.T if transposed else read, computed, rtol=1e-3)

    convert("in.xml", "copy.xml")
    assert_computes("copy.xml", IDENTITY, computed, 0)
    save_file({"fc.weight": -WEIGHT if transposed else -WEIGHT.T.copy()}, "new.safetensors")
    plan = convert("in.xml", "new.xml", "--weights", "new.safetensors")
    assert "as the graph had them" in plan["notes"][-1]
    assert os.path.getsize("new.bin") < WEIGHT.nbytes / 3
    assert_computes("new.xml", IDENTITY, -WEIGHT.T, 0.5)


def test_constants_that_share_bytes_get_their_own():
    x = ops.parameter([3, 64], np.float32, name="x")
    a, b = (ops.constant(WEIGHT, name=f"self.{name}.weight") for name in "ab")
    save(openvino.Model([ops.matmul(x, a, False, True) + ops.matmul(x, b, False, True)], [x]))
    convert("in.xml", "copy.xml")
    assert os.path.getsize("copy.bin") == os.path.getsize("in.bin") == WEIGHT.nbytes
    save_file({"a.weight": WEIGHT, "b.weight": 3 * WEIGHT}, "new.safetensors")
    convert("in.xml", "in.xml", "--weights", "new.safetensors")
    assert_computes("in.xml", X, 4 * X["x"] @ WEIGHT.T)


def test_weights_in_the_bodies_of_a_branch():
    flag = ops.parameter([], bool, name="flag")
    x = ops.parameter([3, 64], np.float32, name="x")
    branch = ops.if_op(flag.output(0))
    bodies = [linear(), linear(-WEIGHT)]
    for body, name in zip(bodies, "ab", strict=True):
        body.reshape([3, 64])
        (constant,) = (node for node in body.get_ops() if node.get_type_name() == "Constant")
        constant.set_friendly_name(f"{name}.weight")
    branch.set_then_body(bodies[0])
    branch.set_else_body(bodies[1])
    branch.set_input(x.output(0), *(body.get_parameters()[0] for body in bodies))
    save(openvino.Model([branch.set_output(*(body.get_result() for body in bodies))], [x, flag]))
    assert sorted(tensors("in.xml")) == ["a.weight", "b.weight"]
    convert("in.xml", "out.xml", "--type", "f16")
    for truth, sign in [(True, 1), (False, -1)]:
        expected = sign * X["x"] @ WEIGHT.astype(np.float16).T
        assert_computes("out.xml", X | {"flag": np.array(truth)}, expected)


def test_runtime_information_is_shown_and_kept():
    model = linear()
    assert "ACTIVATIONS_SCALE_FACTOR is not set" in run("inspect", save(model)).stdout
    model.set_rt_info("8.0", ["runtime_options", "ACTIVATIONS_SCALE_FACTOR"])
    model.set_rt_info("4.45.2", ["optimum", "transformers_version"])
    convert(save(model), "out.xml", "--type", "int8")
    saved = openvino.Core().read_model("out.xml")
    assert saved.get_rt_info(["runtime_options", "ACTIVATIONS_SCALE_FACTOR"]).astype(str) == "8.0"
    (graph,) = report("inspect", "out.xml")["export"]["graphs"]
    assert (graph["activations_scale_factor"], graph["transformers_version"]) == ("8.0", "4.45.2")
    assert (graph["inputs"][0]["name"], graph["inputs"][0]["shape"]) == ("x", ["1..64", 64])
    assert (graph["outputs"][0]["name"], graph["outputs"][0]["dtype"]) == ("y", "F32")


def test_calibrated_graphs_take_no_other_weights():
    save(nncf.quantize(linear(), nncf.Dataset([X]), subset_size=1))
    save_file({"fc.weight": WEIGHT}, "new.safetensors")
    error = refused("convert", "in.xml", "out.xml", "--weights", "new.safetensors")
    assert "FakeQuantize" in error
    assert "calibrated on the old weights" in error


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('offset="0"', 'offset="8"', "truncated"),
        ('offset="0"', 'offset="-8"', "the offset of a <data> is '-8'"),
        ('shape="48, 64"', 'shape="48, 63"', "F32 [48, 63] takes 12096"),
        ('shape="48, 64"', 'shape="48, -1"', "impossible size"),
        ('element_type="f32" shape="48', 'element_type="f7" shape="48', "'f7' is unknown"),
        ('version="11"', 'version="7"', "IR version 7"),
        ('from-layer="1"', 'from-layer="9"', "layer 9, which is not there"),
        ("</net>", "", "damaged or truncated"),
    ],
)
def test_a_damaged_ir_is_refused(old, new, cause):
    path = Path(save(linear()))
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    assert cause in refused("inspect", path)


def test_a_missing_bin_is_named():
    save(linear())
    os.remove("in.bin")
    assert "in.bin, which is missing" in refused("inspect", "in.xml")
