import struct
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch

from support.command import convert, dtypes, refused, report, run, tensors
from support.libraries import (
    assert_same,
    gguf_fields,
    gguf_tensors,
    load,
    randn,
    read,
    save,
    write_gguf,
)

Q8_0 = gguf.GGMLQuantizationType.Q8_0
VALUES = {
    "UINT8": 200,
    "INT8": -100,
    "UINT16": 60000,
    "INT16": -30000,
    "UINT32": 2**32 - 1,
    "INT32": -(2**31),
    "UINT64": 2**64 - 1,
    "INT64": -(2**63),
    "FLOAT32": 0.25,
    "FLOAT64": 0.1,
    "BOOL": True,
    "STRING": "héllo",
}


def add_every_value_type(writer):
    for name, value in VALUES.items():
        kind = gguf.GGUFValueType[name]
        writer.add_key_value(f"one.{name}", value, kind)
        writer.add_key_value(f"many.{name}", [value, value], gguf.GGUFValueType.ARRAY, kind)


@pytest.mark.parametrize("order", gguf.GGUFEndian)
def test_metadata_keeps_its_types_in_either_byte_order(order):
    weights = {"w": randn(3, 4)}
    write_gguf("in.gguf", {"w": weights["w"].numpy().copy()}, add_every_value_type, endianess=order)
    metadata = report("inspect", "in.gguf")["metadata"]
    convert("in.gguf", "out.gguf")
    fields = gguf.GGUFReader("out.gguf").fields
    for name, value in VALUES.items():
        assert (metadata[f"one.{name}"], metadata[f"many.{name}"]) == (value, [value, value])
        assert (fields[f"one.{name}"].types[0].name, fields[f"one.{name}"].contents()) == (
            name,
            value,
        )
        assert (fields[f"many.{name}"].types[1].name, fields[f"many.{name}"].contents()) == (
            name,
            [value, value],
        )
    assert_same(load("out.gguf"), weights)


@pytest.mark.parametrize("dtype", ["q8_0", "q4_0", "q4_k", "q6_k"])
def test_big_endian_blocks_read_as_their_originals(dtype, monkeypatch):
    from gguf.scripts import gguf_convert_endian

    convert(save({"a.weight": randn(8, 256)}, "in.safetensors"), "q.gguf", "--type", dtype)
    little = Path("q.gguf").read_bytes()
    monkeypatch.setattr("sys.argv", ["gguf-convert-endian", "q.gguf", "big"])
    monkeypatch.setattr("builtins.input", lambda prompt: "YES")
    gguf_convert_endian.main()
    assert Path("q.gguf").read_bytes() != little
    convert("q.gguf", "back.gguf")
    assert Path("back.gguf").read_bytes() == little


def test_version_1_has_32_bit_lengths():
    def text(string):
        return struct.pack("<I", len(string)) + string

    header = b"GGUF" + struct.pack("<III", 1, 1, 1) + text(b"k") + struct.pack("<IIIi", 9, 5, 1, -7)
    header += text(b"w") + struct.pack("<IIIIQ", 2, 3, 2, 0, 0)
    Path("in.gguf").write_bytes(header.ljust(96, b"\0") + np.arange(6, dtype="f4").tobytes())
    assert_same(read("in.gguf"), {"w": torch.arange(6.0).reshape(2, 3)})
    assert report("inspect", "in.gguf")["metadata"] == {"k": [-7]}
    assert "version 1" in run("verify", "in.gguf", status=1).stdout


def test_a_custom_alignment_is_honoured_and_not_inherited():
    weights = {"a": randn(3), "b": randn(5)}
    write_gguf(
        "in.gguf",
        {name: tensor.numpy() for name, tensor in weights.items()},
        lambda writer: writer.add_custom_alignment(256),
    )
    convert("in.gguf", "out.gguf")
    assert_same(load("out.gguf"), weights)
    run("verify", "in.gguf")


def test_vectors_become_f32_and_the_command_says_so():
    weights = {"norm.weight": randn(8).half(), "proj.weight": randn(8, 8).half()}
    result = run("convert", save(weights, "in.safetensors"), "out.gguf")
    assert "1 tensor written as F32" in result.stderr
    assert_same(load("out.gguf"), weights | {"norm.weight": weights["norm.weight"].float()})


def test_what_ggml_cannot_load_is_written_whole_with_a_note():
    weights = {"x" * 64: randn(2), "patch": randn(1, 2, 1, 2, 2)}
    notes = convert(save(weights, "in.safetensors"), "out.gguf")["notes"]
    assert ["63 bytes" in notes[-2], "4 dimensions" in notes[-1]] == [True, True]
    assert_same(load("out.gguf"), weights)


def with_true_shape(shape):
    packed = gguf.quantize(randn(9, 256).numpy(), Q8_0)
    write_gguf(
        "in.gguf",
        {"conv.weight": (packed, Q8_0)},
        lambda writer: writer.add_array("comfy.gguf.orig_shape.conv.weight", shape),
    )
    return packed


def test_comfyui_true_shapes_are_restored_and_kept():
    packed = with_true_shape([16, 16, 3, 3])
    assert tensors("in.gguf", "--raw")["conv.weight"]["shape"] == [9, 256]
    expected = torch.from_numpy(gguf.dequantize(packed, Q8_0)).reshape(16, 16, 3, 3)
    assert_same(read("in.gguf", "--type", "f32"), {"conv.weight": expected})
    convert("in.gguf", "out.gguf")
    assert np.array_equal(gguf_tensors("out.gguf")["conv.weight"].data, packed)
    field = gguf.GGUFReader("out.gguf").fields["comfy.gguf.orig_shape.conv.weight"]
    assert (field.types[1].name, field.contents()) == ("INT32", [16, 16, 3, 3])


def test_a_true_shape_of_the_wrong_size_is_refused():
    with_true_shape([16, 16, 3])
    assert "orig_shape" in refused("inspect", "in.gguf")


def test_split_files_open_as_one_from_any_part():
    weights = {f"w{i}": randn(4, 8, seed=i) for i in range(5)}
    write_gguf(
        "m.gguf", {name: tensor.numpy() for name, tensor in weights.items()}, split_max_tensors=2
    )
    assert_same(read("m-00002-of-00003.gguf"), weights)
    convert("m-00001-of-00003.gguf", "whole.gguf")
    assert not any(key.startswith("split.") for key in gguf_fields("whole.gguf"))
    assert list(dtypes("whole.gguf")) == list(weights)

    Path("m-00003-of-00003.gguf").rename("renamed.gguf")
    assert "m-00003-of-00003.gguf is missing" in refused("inspect", "m-00001-of-00003.gguf")
    assert "split.count" in refused("inspect", "renamed.gguf")


def test_split_files_are_written_as_the_gguf_package_writes_them():
    weights = {f"w{i}": randn(4, 8, seed=i) for i in range(5)}
    convert(save(weights, "in.pt"), "m.gguf", "--shard-size", 256, "--set", "general.name=x")
    loaded = {}
    for number in range(3):
        path = f"m-0000{number + 1}-of-00003.gguf"
        fields = gguf_fields(path)
        assert [fields[f"split.{key}"] for key in ("no", "count", "tensors.count")] == [
            number,
            3,
            5,
        ]
        assert ("general.name" in fields) == (number == 0)
        loaded |= load(path)
    assert_same(loaded, weights)


@pytest.mark.parametrize("kind", ["safetensors", "pt", "pdparams", "npz"])
def test_metadata_types_come_back_from_other_formats(kind):
    def describe(writer):
        add_every_value_type(writer)
        writer.add_array("scores", [0.1, -np.inf])

    write_gguf("in.gguf", {"w": randn(2).numpy()}, describe)
    convert("in.gguf", f"middle.{kind}")
    convert(f"middle.{kind}", "out.gguf")
    fields = gguf.GGUFReader("out.gguf").fields
    for key in gguf_fields("in.gguf"):
        original = gguf.GGUFReader("in.gguf").fields[key]
        assert (fields[key].types, fields[key].contents()) == (original.types, original.contents())


def test_joining_shards_under_their_own_stem_deletes_nothing():
    convert(save({"a": randn(8), "b": randn(8)}, "in.pt"), "m.gguf", "--shard-size", 32)
    convert("m-00001-of-00002.gguf", "m.gguf", "--include", "a")
    assert list(dtypes("m-00001-of-00002.gguf")) == ["a", "b"]
    assert "named as one shard" in refused(
        "convert", "m-00001-of-00002.gguf", "x-00001-of-00002.gguf"
    )
