"""open, load and save, judged by each format's own library."""

import copy
import gc
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
import torch

import weightcast
from support.command import ROOT, convert
from support.libraries import (
    TORCH_TYPES,
    assert_same,
    gguf_fields,
    gguf_tensors,
    load,
    randn,
    random_bits,
    relative_error,
    save,
)

EVERY_TYPE = {
    name: random_bits(dtype, (3, 8)) for name, dtype in TORCH_TYPES.items() if name != "F4"
} | {"scalar": torch.tensor(1.5), "empty": torch.empty(0, 3, dtype=torch.bfloat16)}


def test_a_model_is_a_lazy_mapping():
    shared = randn(4, 256).bfloat16()
    save({"a.weight": shared, "b.weight": shared, "a.bias": randn(4)}, "in.pt")
    Path("config.json").write_text('{"width": 4}')
    os.rename("in.pt", "pytorch_model.bin")
    model = weightcast.open(Path())
    assert (list(model), model.format) == (["a.weight", "b.weight", "a.bias"], "pytorch")
    assert (model.parameters(), model.parameters("a."), model.config) == (2052, 1028, {"width": 4})
    assert model.types == {
        "BF16": weightcast.Tally(2, 2048, 4096),
        "F32": weightcast.Tally(1, 4, 16),
    }
    tensor = model["b.weight"]
    assert (tensor.dtype, tensor.shape, tensor.tied_to) == ("BF16", (4, 256), "a.weight")
    del model
    assert_same({"x": torch.from_dlpack(tensor)}, {"x": shared})
    assert np.array_equal(np.asarray(tensor), shared.float().numpy())


def test_torch_gets_every_type_bit_for_bit_and_keeps_it_when_the_file_changes():
    loaded = weightcast.load(save(EVERY_TYPE, "in.pt"), "torch")
    with open("in.pt", "r+b") as file:
        file.truncate(0)
    gc.collect()
    assert_same(loaded, EVERY_TYPE)
    assert all(each.data_ptr() % 64 == 0 for each in loaded.values())
    loaded["F32"].zero_()


def test_numpy_gets_what_it_lacks_as_float32():
    for name, array in weightcast.load(save(EVERY_TYPE, "in.pt")).items():
        expected = EVERY_TYPE[name]
        widened = "F8" in name or expected.dtype == torch.bfloat16
        expected = (expected.float() if widened else expected).numpy()
        assert array.dtype == expected.dtype
        np.testing.assert_array_equal(array, expected)
    with pytest.raises(weightcast.UsageError, match="numpy has no bfloat16"):
        weightcast.load({"x": randn(2)}, dtype="bf16")


def test_every_type_is_saved_bit_for_bit_whatever_its_strides():
    odd = {"turned": randn(3, 5).T, "one": randn(4, 4)[2:3, 1], "conjugate": (1j * randn(2)).conj()}
    weightcast.save(EVERY_TYPE | odd, "out.pt")
    assert_same(load("out.pt"), EVERY_TYPE | odd)

    arrays = {
        "big": np.arange(6, dtype=">i4").reshape(2, 3).T,
        "bf16": np.array([1.5, 3], ml_dtypes.bfloat16),
        "scalar": np.float16(2),
    }
    weightcast.save(arrays, "out.safetensors")
    expected = {
        "big": torch.arange(6, dtype=torch.int32).reshape(2, 3).T,
        "bf16": torch.tensor([1.5, 3]).bfloat16(),
        "scalar": torch.tensor(2).half(),
    }
    assert_same(load("out.safetensors"), expected)


def test_a_lazy_mapping_is_not_taken_for_ties():
    np.savez("in.npz", **{f"l{i}": np.full((40, 30), i, ">f4") for i in range(8)})
    with np.load("in.npz") as lazy:
        weightcast.save(lazy, "out.safetensors")
    assert [each[0, 0] for _, each in sorted(load("out.safetensors").items())] == list(range(8))


def test_a_dict_keeps_its_scales_and_an_open_model_its_metadata():
    weights = {"to_q.weight": randn(64, 64)}
    weightcast.save(weights, "fp8.safetensors", type="fp8_scaled", metadata={"a": "b"})
    decoded = weightcast.load(load("fp8.safetensors"), "torch")["to_q.weight"]
    assert relative_error(decoded, weights["to_q.weight"]) < 0.04
    weightcast.save(weightcast.open("fp8.safetensors"), "again.safetensors", config={})
    assert weightcast.open("again.safetensors").metadata["a"] == "b"


def test_ties_survive_both_ways_and_views_are_not_ties():
    weight = randn(4, 4)
    weightcast.save({"a": weight, "b": weight.detach(), "turned": weight.T}, "out.pt")
    loaded = weightcast.load("out.pt", "torch", torch.float16)
    assert loaded["a"] is loaded["b"]
    assert torch.equal(loaded["turned"], weight.T.half())


@pytest.mark.parametrize("dtype", [torch.bfloat16, "bf16", "bfloat16"])
def test_a_dtype_casts_floats_alone(dtype):
    tensors = {"x": randn(700, 1000), "ids": torch.arange(3)}
    assert_same(weightcast.load(tensors, "torch", dtype), tensors | {"x": tensors["x"].bfloat16()})


def test_quantized_weights_decode_as_in_gguf_and_a_type_name_quantizes():
    weights = {"a.weight": randn(2048, 768), "a.bias": randn(2048)}
    convert(save(weights, "in.safetensors"), "q.gguf", "--type", "q4_k")
    expected = load("q.gguf")
    assert 0.05 < relative_error(expected["a.weight"], weights["a.weight"]) < 0.1
    assert_same(weightcast.load("q.gguf", "torch"), expected)
    assert_same(weightcast.load("in.safetensors", "torch", "q4_k"), expected)

    weightcast.save(weightcast.load("q.gguf", "torch", packed=True), "again.gguf")
    assert np.array_equal(*(gguf_tensors(f)["a.weight"].data for f in ("q.gguf", "again.gguf")))


def test_metadata_gets_the_types_that_ggufs_readers_expect():
    metadata = {
        "count": 3,
        "large": 2**40,
        "below": -1,
        "eps": 1e-5,
        "flag": True,
        "narrow": np.uint8(7),
        "words": ["a", "é"],
        "ids": [1, 2],
    }
    weightcast.save({"x": randn(2)}, "out.gguf", metadata=metadata)
    fields = gguf.GGUFReader("out.gguf").fields
    types = ["UINT32", "INT64", "INT64", "FLOAT32", "BOOL", "UINT8", "STRING", "INT32"]
    assert [fields[key].types[-1].name for key in metadata] == types
    assert weightcast.open("out.gguf").metadata == gguf_fields("out.gguf")
    assert gguf_fields("out.gguf").items() >= (metadata | {"eps": np.float32(1e-5).item()}).items()


def test_a_files_metadata_is_written_back_with_its_types():
    scalars = {kind: getattr(np, kind)(3) for kind in ("int8", "int32", "uint64", "float64")}
    metadata = scalars | {"eps": np.float32(1e-5), "scores": np.float32([0.1, -np.inf])}
    metadata |= {"ids": np.uint8([1]), "words": ["a"], "flags": [True]}
    weightcast.save({"x": randn(2)}, "in.gguf", metadata=metadata)
    model = weightcast.open("in.gguf")
    assert json.loads(json.dumps(model.metadata))["int8"] == 3
    assert b"weightcast" not in pickle.dumps(model.metadata)
    plain = {"plain": float(model.metadata["eps"]), "ragged": [[1], [2, 3]]}
    weightcast.save({"x": randn(2)}, "out.gguf", metadata=copy.deepcopy(model.metadata) | plain)
    before, after = (gguf.GGUFReader(path).fields for path in ("in.gguf", "out.gguf"))
    for key in metadata:
        assert (after[key].types, after[key].contents()) == (
            before[key].types,
            before[key].contents(),
        )
    assert after["plain"].types == before["eps"].types
    assert after["ragged"].contents() == "[[1], [2, 3]]"


def test_what_is_no_tensor_is_refused_by_name():
    with pytest.raises(weightcast.UnsupportedError, match="'inner': no weight has the type dict"):
        weightcast.save({"inner": {"w": randn(2)}}, "out.safetensors")


def test_none_and_auto_mean_the_default():
    weightcast.save({"x": randn(2).half()}, "in.safetensors", rules=None, rename=None, set=None)
    assert weightcast.load("in.safetensors", dtype="auto")["x"].dtype == np.float16
    assert weightcast.load("in.safetensors", dtype="float")["x"].dtype == np.float32


def test_loading_takes_no_second_copy():
    save({"a": torch.ones(1 << 25), "b": torch.ones(1 << 25)}, "in.safetensors")
    script = """
import pathlib, re, weightcast
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
before = peak()
weightcast.save(weightcast.load("in.safetensors", threads=2), "out.safetensors", threads=2)
print((peak() - before) / 1024)
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT / "build/python")}
    assert (
        256 < float(subprocess.check_output([sys.executable, "-c", script], env=environment)) < 290
    )
