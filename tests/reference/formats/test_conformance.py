"""Every readable format to every writable one, in every type that both hold."""

import numpy as np
import pytest
import torch

from support.command import convert, dtypes, refused
from support.libraries import TORCH_TYPES, assert_same, load, random_bits, save

NUMPY = {
    "BOOL",
    "U8",
    "I8",
    "U16",
    "I16",
    "U32",
    "I32",
    "U64",
    "I64",
    "F16",
    "F32",
    "F64",
    "C64",
    "C128",
}
HELD = {
    "safetensors": set(TORCH_TYPES) - {"C128"},
    "pt": set(TORCH_TYPES),
    "pth": set(TORCH_TYPES),
    "gguf": {"I8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64"},
    "pdparams": NUMPY - {"U16", "U32", "U64"} | {"BF16"},
    "npz": NUMPY,
}
WRITABLE = [name for name in HELD if name != "pth"]
SHAPES = [(), (5,), (3, 4), (1, 2, 6), (2, 0, 4), (2, 1, 3, 1, 2)]


def one_of_each(types):
    return {
        f"{name}.rank{len(shape)}_{index}": random_bits(TORCH_TYPES[name], shape)
        for name in sorted(types)
        for index, shape in enumerate(SHAPES)
        # F4 comes in pairs, and the gguf package cannot read a BF16 scalar.
        if shape or name not in ("F4", "BF16")
    }


@pytest.mark.parametrize("target", WRITABLE)
@pytest.mark.parametrize("source", HELD)
def test_values_survive_bit_for_bit(source, target):
    tensors = one_of_each(HELD[source] & HELD[target])
    # The rule lifts GGUF's convention of F32 vectors, which has a test of its own.
    convert(save(tensors, f"in.{source}"), f"out.{target}", "--rule", ".=keep")
    assert_same(load(f"out.{target}"), tensors)
    assert dtypes(f"in.{source}") == {name: name.split(".")[0] for name in tensors}


@pytest.mark.parametrize(
    ("target", "dtype"),
    [(target, dtype) for target in WRITABLE for dtype in TORCH_TYPES if dtype not in HELD[target]],
)
def test_a_type_that_does_not_fit_is_refused_with_the_remedy(target, dtype):
    save({"odd": random_bits(TORCH_TYPES[dtype], (2, 2))}, "in.pt")
    error = refused("convert", "in.pt", f"out.{target}")
    assert "in.pt: tensor 'odd': " in error
    assert f"cannot hold {dtype}" in error
    can_be_cast = dtype == "BF16" or dtype.startswith(("F8_E4", "F8_E5"))
    assert ("--type f32" if can_be_cast else "--exclude") in error


@pytest.mark.parametrize("dtype", sorted(NUMPY))
def test_npy_goes_in_and_out(dtype):
    tensor = random_bits(TORCH_TYPES[dtype], (3, 4))
    np.save("in.npy", tensor.numpy())
    convert("in.npy", "out.pt")
    assert_same(load("out.pt"), {"": tensor})
    convert("out.pt", "out.npy")
    assert_same({"": torch.from_numpy(np.load("out.npy"))}, {"": tensor})


@pytest.mark.parametrize("target", WRITABLE)
def test_awkward_names_survive(target):
    names = ["with space", "ünï/çode.权重", 'quote"back\\slash', "new\nline", "x" * 300]
    tensors = {name: torch.full((2,), float(index)) for index, name in enumerate(names)}
    convert(save(tensors, "in.safetensors"), f"out.{target}")
    assert_same(load(f"out.{target}"), tensors)
    assert set(dtypes(f"out.{target}")) == set(names)
