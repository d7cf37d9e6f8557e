import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

from support.command import refused, report, run
from support.libraries import assert_same, read

BASE = np.random.default_rng(0).standard_normal((30, 40, 50)).astype("f4")
ARRAYS = {
    "c_order": BASE,
    "fortran": np.asfortranarray(BASE),
    "permuted": BASE.transpose(1, 2, 0),
    "big_endian": BASE[0].astype(">f8"),
    "big_complex": (BASE[0] + 1j * BASE[1]).astype(">c8").T,
    "scalar": np.array(3, "i2"),
    "empty": np.zeros((0, 3), "f2"),
    "path/with.dots": np.array([True, False]),
}


def as_tensor(array):
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("<"), order="C"))


EXPECTED = {name: as_tensor(array) for name, array in ARRAYS.items()}


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_npz_in_any_order_of_axes_and_bytes(write):
    write("in.npz", **ARRAYS)
    assert_same(read("in.npz"), EXPECTED)
    run("verify", "in.npz")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_of_each_version(version):
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, ARRAYS["fortran"], version)
    assert_same(read("in.npy"), {"": EXPECTED["fortran"]})


@pytest.mark.parametrize("protocol", range(6))
def test_pickled_arrays_in_every_protocol(protocol):
    Path("in.pkl").write_bytes(
        pickle.dumps(ARRAYS | {"names": np.array(["a"]), "step": np.int32(7)}, protocol)
    )
    assert_same(read("in.pkl"), EXPECTED)
    described = report("inspect", "in.pkl")
    assert (described["format"], described["metadata"]) == ("pickle", {"step": 7})


def test_pickled_bfloat16():
    Path("in.pkl").write_bytes(pickle.dumps({"x": BASE.astype(ml_dtypes.bfloat16)}))
    assert_same(read("in.pkl"), {"x": torch.from_numpy(BASE).bfloat16()})


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{}], object), "Python objects"),
        (np.array(["a"]), "strings"),
        (np.zeros(2, [("a", "f4")]), "structured"),
        (np.zeros(2, ml_dtypes.bfloat16), "ml_dtypes"),
    ],
)
def test_arrays_of_anything_but_numbers_are_refused_by_name(array, cause):
    np.save("in.npy", array)
    assert cause in refused("inspect", "in.npy")
    np.savez("in.npz", odd=array, fine=np.ones(2))
    assert cause in refused("convert", "in.npz", "out.safetensors")
    assert list(read("in.npz", "--exclude", "odd")) == ["fine"]


def test_damaged_compressed_data_never_passes_for_weights():
    np.savez_compressed("in.npz", x=BASE)
    data = bytearray(Path("in.npz").read_bytes())
    data[len(data) // 2] ^= 1
    Path("in.npz").write_bytes(data)
    assert "damaged" in refused("convert", "in.npz", "out.safetensors")


def test_metadata_that_is_too_long_for_npz_does_not_take_the_rest_with_it():
    np.savez("in.npz", x=BASE)
    settings = ["--set", "long=" + "x" * 70000, "--set", "short=kept"]
    assert "dropped: 'long'" in run("convert", "in.npz", "out.npz", *settings).stderr
    assert report("inspect", "out.npz")["metadata"] == {"short": "kept"}
