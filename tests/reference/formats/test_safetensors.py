import json
import struct
from pathlib import Path

import pytest
import safetensors
import torch
from safetensors.torch import save_file

from support.command import convert, refused, run, tensors
from support.libraries import TORCH_TYPES, random_bits, read


def write(header, data=b"", length=None):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    Path("in.safetensors").write_bytes(struct.pack("<Q", length or len(text)) + text + data)
    return "in.safetensors"


def entry(dtype="U8", shape=(4,), offsets=(0, 4)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def test_our_file_is_byte_identical_to_the_library_s():
    weights = {
        f"{name}ü": random_bits(dtype, (3, 2))
        for name, dtype in TORCH_TYPES.items()
        if name != "C128"
    }
    torch.save(weights, "in.pt")
    save_file(weights, "theirs.safetensors", {"format": "pt"})
    convert("in.pt", "ours.safetensors")
    assert Path("ours.safetensors").read_bytes() == Path("theirs.safetensors").read_bytes()


@pytest.mark.parametrize("dtype", ["F6_E2M3", "F6_E3M2"])
def test_six_bit_floats_are_copied(dtype):
    convert(
        write({"x": entry(dtype, [2, 4], [0, 6])}, b"abcdef"), "out.safetensors", "--type", "f16"
    )
    [(_, copied)] = safetensors.deserialize(Path("out.safetensors").read_bytes())
    assert (copied["dtype"], copied["shape"], bytes(copied["data"])) == (dtype, [2, 4], b"abcdef")


@pytest.mark.parametrize("length", [123, 640, 896, 1152, 0x4B50])
def test_a_header_length_that_looks_like_another_format(length):
    write(json.dumps({"x": entry()}).encode().ljust(length), b"abcd")
    assert list(tensors("in.safetensors")) == ["x"]


def test_what_the_library_accepts_opens():
    header = {
        "__metadata__": None,
        "": entry(shape=[1], offsets=[0, 1]),
        "\U0001f600": entry("F32", [], [1, 5]) | {"more": 1},
    }
    loaded = read(write(b" \n" + json.dumps(header).encode(), b"\7" + struct.pack("<f", 1.5)))
    assert (loaded[""].tolist(), loaded["\U0001f600"].tolist()) == ([7], 1.5)
    assert tensors(write({})) == {}


def test_trailing_bytes_warn_and_fail_verification():
    write({"x": entry()}, b"abcdXY")
    assert "2 bytes after the last tensor" in run("inspect", "in.safetensors").stderr
    run("verify", "in.safetensors", status=1)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"x": entry(shape=[8], offsets=[0, 8])}, "truncated"),
        ({"x": entry(shape=[5])}, "takes 5 bytes"),
        ({"x": entry(shape=[2**40, 2**40])}, "impossible size"),
        ({"x": entry(shape=[-4])}, "shape"),
        ({"x": entry(shape=[4.0])}, "shape"),
        ({"x": entry(offsets=[4, 0])}, "data_offsets"),
        ({"x": entry(offsets=[2**64 - 5, 2**64 - 1])}, "gap"),
        ({"x": entry("F128")}, "unknown dtype 'F128'"),
        ({"x": entry("Q8_0")}, "unknown dtype 'Q8_0'"),
        ({"x": entry(), "y": entry()}, "overlaps"),
        ({"x": 3}, "dtype is missing"),
        (b'{"x":%s,"x":%s}' % ((json.dumps(entry()).encode(),) * 2), "occurs twice"),
        (b'{"x":' + b"[" * 100000, "nested"),
        (b'{"x": oops}', "invalid JSON"),
        (b"{}\0\0", "NUL"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_header_is_refused_with_its_cause(header, cause):
    error = refused("convert", write(header, b"abcd"), "out.gguf")
    assert "in.safetensors" in error
    assert cause in error


@pytest.mark.parametrize("length", [100_000_001, 2**40, 2**62, 2**63, 2**64 - 1])
def test_an_impossible_header_length(length):
    assert "impossible size" in refused("inspect", write({"x": entry()}, length=length))
