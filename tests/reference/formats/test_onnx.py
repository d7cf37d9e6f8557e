"""Reading and saving ONNX, judged by the onnx package and by ONNX Runtime."""

import hashlib
import os
import resource
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from support.command import convert, refused, report, run, tensors
from support.graphs import assert_computes, run_in, save_matmul, save_onnx, value
from support.libraries import randn, save

RANDOM = np.random.default_rng(0)
WEIGHT = RANDOM.normal(size=(64, 48)).astype(np.float32)
X = {"x": RANDOM.normal(size=(3, 64)).astype(np.float32)}
EXTERNAL = {"save_as_external_data": True, "location": "weights.pb", "size_threshold": 0}
TYPES = {
    "FLOAT": "F32",
    "DOUBLE": "F64",
    "FLOAT16": "F16",
    "BFLOAT16": "BF16",
    "FLOAT8E4M3FN": "F8_E4M3",
    "FLOAT8E4M3FNUZ": "F8_E4M3FNUZ",
    "FLOAT8E5M2": "F8_E5M2",
    "FLOAT8E5M2FNUZ": "F8_E5M2FNUZ",
    "INT8": "I8",
    "UINT8": "U8",
    "INT16": "I16",
    "UINT16": "U16",
    "INT32": "I32",
    "UINT32": "U32",
    "INT64": "I64",
    "UINT64": "U64",
    "BOOL": "BOOL",
    "COMPLEX64": "C64",
    "COMPLEX128": "C128",
    "INT4": "I4",
    "UINT4": "U4",
    "INT2": "I2",
    "UINT2": "U2",
    "FLOAT4E2M1": "F4",
}
PACKED = ["I4", "U4", "I2", "U2", "F4"]


def of_every_type(raw):
    """An odd count, and more than one run of variable-length numbers."""
    numbers = RANDOM.integers(-8, 8, (3, 3001))
    for name, dtype in TYPES.items():
        kind = getattr(TensorProto, name)
        array = numbers.astype(helper.tensor_dtype_to_np_dtype(kind))
        typed = helper.make_tensor(dtype, kind, array.shape, array.ravel())
        yield numpy_helper.from_array(array, dtype) if raw else typed


@pytest.mark.parametrize("raw", [True, False])
def test_every_type_reads_and_saves_as_onnx_has_it(raw):
    given = list(of_every_type(raw))
    save_onnx("in.onnx", [], [], [], given, opset=25, ir_version=13)
    arrays = {each.name: numpy_helper.to_array(each) for each in given}
    found = tensors("in.onnx", "--raw", "--hash")
    for name, array in arrays.items():
        stored = numpy_helper.from_array(array).raw_data
        assert (found[name]["dtype"], found[name]["shape"]) == (name, [3, 3001])
        assert found[name]["sha256"] == hashlib.sha256(stored).hexdigest(), name

    convert("in.onnx", "out.onnx")
    for saved in onnx.load("out.onnx").graph.initializer:
        assert numpy_helper.to_array(saved).tobytes() == arrays[saved.name].tobytes()

    included = [option for name in PACKED for option in ("--include", name)]
    assert "--type f32" in refused("convert", "in.onnx", "packed.npz", *included)
    convert("in.onnx", "packed.npz", "--type", "f32", *included)
    for name in PACKED:
        np.testing.assert_array_equal(np.load("packed.npz")[name], arrays[name].astype(np.float32))


@pytest.mark.parametrize("array", [WEIGHT, np.float32(2), np.zeros((0, 3), np.int64)])
def test_a_lone_tensor(array):
    onnx.save_tensor(numpy_helper.from_array(np.asarray(array), "input"), "in.pb")
    convert("in.pb", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), array, strict=True)


def test_what_weightcast_does_not_know_is_saved_unchanged():
    model = onnx.load(save_matmul("in.onnx", WEIGHT))
    helper.set_model_props(model, {"author": "someone"})
    model.graph.initializer.append(helper.make_tensor("words", TensorProto.STRING, [1], [b"hi"]))
    model.graph.node[0].doc_string = "the only node"
    parts = [numpy_helper.from_array(WEIGHT[0, :2], "few"), numpy_helper.from_array(np.arange(2))]
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [9]))
    future_field = b"\xfa\x06\x03new"
    Path("in.onnx").write_bytes(model.SerializeToString() + future_field)
    convert("in.onnx", "out.onnx")
    assert "'few'" in refused("convert", "in.onnx", "out.safetensors", "--exclude", "words")
    assert onnx.load("out.onnx") == onnx.load("in.onnx")
    assert report("inspect", "out.onnx")["metadata"] == {"author": "someone"}


def test_external_data_follows_a_new_name():
    save_matmul("old/model.onnx", WEIGHT, **EXTERNAL)
    convert("old/model.onnx", "new.onnx")
    assert sorted(os.listdir()) == ["new.onnx", "new.onnx_data", "old"]
    assert_computes("new.onnx", X, X["x"] @ WEIGHT)


def test_saving_onto_the_source():
    save_matmul("m.onnx", WEIGHT, **EXTERNAL | {"location": "m.onnx.data"})
    assert "--force" in refused("convert", "m.onnx", "m.onnx")
    convert("m.onnx", "m.onnx", "--type", "f16")
    assert sorted(os.listdir()) == ["m.onnx", "m.onnx.data"]
    assert_computes("m.onnx", X, X["x"] @ WEIGHT.astype(np.float16))


def test_a_file_for_each_tensor_needs_no_descriptor_for_each():
    arrays = {f"t{i}": WEIGHT[:2] + i for i in range(300)}
    options = EXTERNAL | {"location": None, "all_tensors_to_one_file": False}
    save_onnx("many/model.onnx", [], [], [], arrays, **options)
    few = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))  # noqa: E731
    run("convert", "many/model.onnx", "out.safetensors", preexec_fn=few)
    np.testing.assert_equal(load_file("out.safetensors"), arrays)


def test_data_is_found_beside_a_link_as_in_the_hubs_cache():
    save_matmul("blobs/a1", WEIGHT, **EXTERNAL)
    os.rename("blobs/weights.pb", "blobs/b2")
    os.makedirs("snapshots/main")
    os.symlink("../../blobs/a1", "snapshots/main/model.onnx")
    os.symlink("../../blobs/b2", "snapshots/main/weights.pb")
    convert("snapshots/main", "out/")
    assert_computes("out/model.onnx", X, X["x"] @ WEIGHT)


@pytest.mark.parametrize(
    ("key", "text", "cause"),
    [
        ("location", "../outside.pb", "not inside the graph's folder"),
        ("location", "sub/../../outside.pb", "not inside the graph's folder"),
        ("location", "..\\outside.pb", "not inside the graph's folder"),
        ("location", "{cwd}/outside.pb", "not inside the graph's folder"),
        ("location", "gone.pb", "gone.pb, which is missing"),
        ("offset", "100", "truncated"),
        ("offset", "-1", "its offset is '-1'"),
        ("length", "12", "12 bytes, but F32 [64, 48] takes 12288"),
    ],
)
def test_bad_external_data_is_refused(key, text, cause):
    Path("outside.pb").write_bytes(WEIGHT.tobytes())
    model = onnx.load(save_matmul("in/m.onnx", WEIGHT, **EXTERNAL), load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        if entry.key == key:
            entry.value = text.format(cwd=Path.cwd())
    Path("in/m.onnx").write_bytes(model.SerializeToString())
    error = refused("inspect", "in/m.onnx")
    assert cause in error
    assert "tensor 'w'" in error


def test_a_file_that_is_cut_off_anywhere_is_refused():
    whole = Path(save_matmul("in.onnx", WEIGHT[:2, :2])).read_bytes()
    for length in range(1, len(whole)):
        Path("in.onnx").write_bytes(whole[:length])
        assert "in.onnx" in refused("inspect", "in.onnx")


def test_a_typed_field_with_too_few_values_is_refused():
    tensor = helper.make_tensor("t", TensorProto.INT32, [3], [1000, 2000, 3000])
    tensor.dims[0] = 4
    save_onnx("in.onnx", [], [], [], [tensor])
    assert "3 values, but its shape takes 4" in refused("convert", "in.onnx", "out.npz")


def test_weights_of_subgraphs_and_constant_nodes():
    def branch(name, nodes, tensors=()):
        nodes.append(helper.make_node("MatMul", ["x", f"{name}.w"], [f"{name}.y"]))
        return helper.make_graph(nodes, name, [], [value(f"{name}.y", WEIGHT, [3, 48])], tensors)

    constant = helper.make_node("Constant", [], ["b.w"], value=numpy_helper.from_array(-WEIGHT))
    choice = helper.make_node(
        "If",
        ["flag"],
        ["y"],
        then_branch=branch("a", [], [numpy_helper.from_array(WEIGHT, "a.w")]),
        else_branch=branch("b", [constant]),
    )
    inputs = [value("x", X["x"]), value("flag", TensorProto.BOOL, [])]
    outputs = [value("y", WEIGHT, [3, 48])]
    save_onnx("in.onnx", [choice], inputs, outputs, **EXTERNAL, convert_attribute=True)
    convert("in.onnx", "out.safetensors")
    np.testing.assert_equal(load_file("out.safetensors"), {"a.w": WEIGHT, "b.w": -WEIGHT})
    for kind, weight in [("keep", WEIGHT), ("f16", WEIGHT.astype(np.float16))]:
        convert("in.onnx", "out.onnx", "--type", kind)
        for flag, sign in [(True, 1), (False, -1)]:
            assert_computes("out.onnx", X | {"flag": np.array(flag)}, sign * X["x"] @ weight)


def weight_as_computed(path, rows):
    """The [in, out] matrix that ONNX Runtime multiplies by."""
    return run_in("onnxruntime", path, {"x": np.eye(rows, dtype=np.float32)})[0]


def weight_as_read(path):
    convert(path, "weight.npy", "--type", "f32")
    return np.load("weight.npy")


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_matmul_nbits_with_a_short_last_block(bits, has_zero_points):
    arrays = {
        "w": RANDOM.integers(0, 256, (5, 3, 4 * bits), np.uint8),
        "scales": RANDOM.normal(size=(5, 3)).astype(np.float32),
    }
    if has_zero_points:
        arrays["zeros"] = RANDOM.integers(0, 256, (5, -(-3 * bits // 8)), np.uint8)
    sizes = {"K": 80, "N": 5, "bits": bits, "block_size": 32}
    node = helper.make_node("MatMulNBits", ["x", *arrays], ["y"], domain="com.microsoft", **sizes)
    ports = [value("x", WEIGHT, [80, 80])], [value("y", WEIGHT, [80, 5])]
    save_onnx("in.onnx", [node], *ports, arrays)
    expected = weight_as_computed("in.onnx", 80)
    np.testing.assert_allclose(weight_as_read("in.onnx"), expected, rtol=1e-6)
    convert("in.onnx", "plain.onnx", "--type", "f32")
    np.testing.assert_allclose(weight_as_computed("plain.onnx", 80), expected, rtol=1e-6)
    assert len(onnx.load("plain.onnx").graph.initializer) == 1


@pytest.mark.parametrize(
    ("dtype", "scales", "attributes"),
    [
        (np.uint8, (), {}),
        (np.int8, (64,), {"axis": 0}),
        (np.int8, (48,), {"axis": -1}),
        (ml_dtypes.int4, (3, 48), {"axis": 0, "block_size": 24}),
        (ml_dtypes.uint4, (64, 2), {"axis": 1, "block_size": 32}),
        (ml_dtypes.float8_e4m3fn, (), {}),
    ],
)
def test_dequantize_linear(dtype, scales, attributes):
    is_float = dtype == ml_dtypes.float8_e4m3fn
    arrays = {
        "w": RANDOM.integers(-8, 8, (64, 48)).astype(dtype),
        "scale": np.asarray(RANDOM.normal(size=scales), np.float32),
        "zero": np.asarray(RANDOM.integers(0, 1 if is_float else 4, scales)).astype(dtype),
    }
    nodes = [
        helper.make_node("DequantizeLinear", list(arrays), ["values"], **attributes),
        helper.make_node("Add", ["x", "values"], ["y"]),
    ]
    save_onnx("in.onnx", nodes, [value("x", WEIGHT)], [value("y", WEIGHT)], arrays, 21, 10)
    (expected,) = run_in("onnxruntime", "in.onnx", {"x": np.zeros_like(WEIGHT)})
    np.testing.assert_array_equal(weight_as_read("in.onnx"), expected)


def test_ports_and_versions():
    save_matmul("in.onnx", WEIGHT, opset=15)
    (graph,) = report("inspect", "in.onnx")["export"]["graphs"]
    assert (graph["ir_version"], graph["opsets"]) == (8, {"": 15})
    assert [(port["name"], port["dtype"], port["shape"]) for port in graph["inputs"]] == [
        ("x", "F32", ["batch", 64])
    ]
    assert "y: F32 [batch, 48]" in run("inspect", "in.onnx").stdout


def test_outputs_that_cannot_be_made_are_explained():
    save_matmul("in.onnx", WEIGHT)
    convert("in.onnx", "w.safetensors")
    assert "ovc" in refused("convert", "in.onnx", "out.xml")
    assert "--weights w.safetensors" in refused("convert", "w.safetensors", "out.onnx")
    assert "f16, int8 or int4" in refused("convert", "in.onnx", "out.onnx", "--type", "q4_k")
    assert "--rename does not apply" in refused("convert", "in.onnx", "o.onnx", "--rename", "a=b")


def save_layer(path, weight, **options):
    nodes = [
        helper.make_node("MatMul", ["x", "onnx::MatMul_1"], ["a"], name="/fc/MatMul"),
        helper.make_node("Gather", ["a", "order"], ["y"], axis=1, name="/Gather"),
    ]
    ports = [[value(name, weight, [1, 32])] for name in "xy"]
    tensors = {"onnx::MatMul_1": weight, "order": np.arange(32)}
    return save_onnx(path, nodes, *ports, tensors, **options)


def test_a_folded_factor_and_other_integers_are_refused():
    weight = randn(32, 32)
    command = ["convert", save_layer("in.onnx", 0.25 * weight.numpy()), "out.onnx", "--weights"]
    assert "factor of 0.25" in refused(*command, save({"fc.weight": weight.T}, "scaled.pt"))
    reordered = {"fc.weight": randn(32, 32, seed=1), "order": torch.arange(32).flip(0)}
    assert "other integers" in refused(*command, save(reordered, "reordered.pt"))


def test_a_new_name_does_not_take_the_data_of_the_source():
    save_layer(
        "base.onnx", randn(32, 32).numpy(), save_as_external_data=True, location="model.onnx_data"
    )
    assert "holds the weights of" in refused("convert", "base.onnx", "model.onnx", "--force")


def test_a_safety_checker_travels_with_its_pipeline():
    for part in ("unet", "safety_checker"):
        Path("in", part).mkdir(parents=True)
    save_layer("in/unet/model.onnx", randn(32, 32).numpy())
    Path("in/model_index.json").write_text("{}")
    Path("in/safety_checker/config.json").write_text("{}")
    checker = Path(save({"concepts": randn(4)}, "in/safety_checker/model.safetensors"))
    convert("in", "out/", "--type", "f16")
    assert Path("out/safety_checker", checker.name).read_bytes() == checker.read_bytes()
    assert Path("out/unet/model.onnx").is_file()
