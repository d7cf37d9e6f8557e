"""Writes files that are past one of the limits on input, most as far as the others allow."""

import os
import pickle
import struct
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

TENSORS = 250_000
MB = 1_000_000
TOO_MANY_TENSORS = "limit of 250,000 tensors"
LONG_HEADER = "limit of 100,000,000 header bytes"
HIGH_RANK = "dimensions"
EXPANDS = "would expand to"


class Case(NamedTuple):
    make: Callable[[], str]
    cause: str


CASES = []


def refused_with(cause):
    return lambda make: CASES.append(Case(make, cause))


def write(name, *parts, zeros=0):
    """The zeros at the end take no room on the disk."""
    with open(name, "wb") as file:
        file.writelines(parts)
    os.truncate(name, os.path.getsize(name) + zeros)
    return name


def safetensors(header):
    return write("m.safetensors", struct.pack("<Q", len(header)), header)


@refused_with(LONG_HEADER)
def safetensors_header():
    return write("m.safetensors", struct.pack("<Q", 100 * MB + 1), b'{"a', zeros=200 * MB)


@refused_with(TOO_MANY_TENSORS)
def safetensors_tensors():
    entry = b'"%d":{"dtype":"U8","shape":[0],"data_offsets":[0,0]}'
    return safetensors(b"{" + b",".join(entry % i for i in range(TENSORS + 1)) + b"}")


@refused_with(HIGH_RANK)
def safetensors_rank():
    return safetensors(
        b'{"a":{"dtype":"U8","data_offsets":[0,1],"shape":[' + b"1," * 2_990_000 + b"1]}}"
    )


@refused_with("over 3,000,000 values")
def safetensors_values():
    return safetensors(b'{"a":[' + b"1," * 49 * MB + b"1]}")


@refused_with("nested")
def safetensors_nesting():
    return safetensors(b'{"a":' + b"[" * 99 * MB)


def gguf(tensors, keys, *parts, zeros=0):
    return write("m.gguf", b"GGUF", struct.pack("<IQQ", 3, tensors, keys), *parts, zeros=zeros)


def gguf_text(text):
    return struct.pack("<Q", len(text)) + text


@refused_with(TOO_MANY_TENSORS)
def gguf_tensors():
    return gguf(TENSORS + 1, 0, zeros=100 * MB)


@refused_with("limit of 500,000 metadata keys")
def gguf_keys():
    return gguf(0, 500_001, zeros=100 * MB)


@refused_with("limit of 2,500,000 strings")
def gguf_strings():
    head = struct.pack("<IIQ", 9, 8, 2_500_000)
    return gguf(0, 2, gguf_text(b"a"), head, bytes(20 * MB), gguf_text(b"b"), head, zeros=20 * MB)


@refused_with("limit of 8,000,000 array elements")
def gguf_numbers():
    return gguf(0, 1, gguf_text(b"a"), struct.pack("<IIQ", 9, 0, 1 << 30), zeros=1 << 30)


@refused_with("limit of 64.0 MiB")
def gguf_field():
    return gguf(0, 1, struct.pack("<Q", 1 << 30), zeros=2 << 30)


@refused_with(LONG_HEADER)
def gguf_header():
    value = struct.pack("<I", 8) + gguf_text(bytes(MB))
    return gguf(0, 101, *(part for i in range(101) for part in (gguf_text(b"%d" % i), value)))


@refused_with(HIGH_RANK)
def gguf_rank():
    return gguf(1, 0, gguf_text(b"a"), struct.pack("<I", 1 << 27), zeros=1 << 30)


@refused_with(EXPANDS)
def gguf_shared_bytes():
    entries = (gguf_text(b"%d" % i) + struct.pack("<IQIQ", 1, MB, 0, 0) for i in range(2000))
    return gguf(2000, 0, *entries, zeros=5 * MB)


def checkpoint(data, **members):
    """`data` is the body of its pickle. Deflated, so that the file is tiny."""
    with zipfile.ZipFile("m.pt", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("m/data.pkl", b"\x80\x02" + data + b".")
        for key, contents in members.items():
            archive.writestr(f"m/data/{key}", contents)
    return "m.pt"


def pickled(value):
    return pickle.dumps(value, 2)[2:-1]


def torch_tensor(shape, strides):
    storage = b"(" + pickled("storage") + b"ctorch\nFloatStorage\n" + pickled("w") + b"NK\x01tQ"
    return (
        b"ctorch._utils\n_rebuild_tensor\n("
        + storage
        + b"K\x00"
        + pickled(shape)
        + pickled(strides)
        + b"tR"
    )


@refused_with("limit of 8,000,000 pickle steps")
def pickle_objects():
    return checkpoint(b"]" + b"]a" * 45 * MB)


@refused_with(TOO_MANY_TENSORS)
def pickle_tensors():
    return checkpoint(b"]" + (torch_tensor((1,), (1,)) + b"a") * (TENSORS + 1), w=bytes(4))


@refused_with(TOO_MANY_TENSORS)
def pickle_names_of_one_tensor():
    many = b"(" + b"h\xff" * 1000 + b"e"
    return checkpoint(
        b"]" + torch_tensor((1,), (1,)) + b"q\xffa" + many * 251 + b"N0" * MB, w=bytes(4)
    )


@refused_with("nested objects")
def pickle_nested_tuples():
    return checkpoint(b")" + b"\x85" * 7 * MB)


@refused_with("open items")
def pickle_nested_lists():
    return checkpoint(b"]" * 3 * MB + b"a" * (3 * MB - 1))


@refused_with("unfold")
def pickle_shared_objects():
    return checkpoint(b"]q\x00" + b"0(h\x00h\x00lq\x00" * 100)


@refused_with(LONG_HEADER)
def pickle_header():
    return checkpoint((b"C\xff" + bytes(255) + b"0") * 400_000)


@refused_with("limit of 64.0 MiB")
def pickle_line():
    return write("m.pdparams", b"\x80\x02V", zeros=1 << 30)


@refused_with(HIGH_RANK)
def pickle_rank():
    return checkpoint(torch_tensor((1,) * 100_000, (1,) * 100_000), w=bytes(4))


@refused_with(EXPANDS)
def zero_stride():
    return checkpoint(torch_tensor((1 << 20, 1 << 20), (0, 0)), w=bytes(4))


@refused_with(EXPANDS)
def many_zero_strides():
    views = b"".join(torch_tensor((1 << 29, 1), (0, i)) for i in range(1000))
    return checkpoint(b"(" + views + b"l", w=bytes(4))


def zip_by_hand(members, size, deflated):
    """Every member is the same bytes."""
    sizes = struct.pack("<HHHIIII", 20, 0, 8, 0, 0, len(deflated), size)
    local = b"PK\x03\x04" + sizes + struct.pack("<HH", 5, 0) + b"0.npy" + deflated
    directory = b"".join(
        b"PK\x01\x02\x14\x00" + sizes + struct.pack("<H", 10) + bytes(16) + b"%06d.npy" % i
        for i in range(members)
    )
    end64 = struct.pack(
        "<QHHIIQQQQ", 44, 45, 45, 0, 0, members, members, len(directory), len(local)
    )
    locator = struct.pack("<IQI", 0, len(local) + len(directory), 1)
    end = b"PK\x06\x06" + end64 + b"PK\x06\x07" + locator + b"PK\x05\x06" + bytes(18)
    return write("m.npz", local, directory, end)


@refused_with("zip members")
def zip_members():
    return zip_by_hand(2 * TENSORS, 0, b"")


@refused_with(EXPANDS)
def zip_bomb():
    return zip_by_hand(1000, 50 * MB, zlib.compress(bytes(50 * MB), wbits=-15))


@refused_with("header bytes")
def npy_header():
    return write("m.npy", b"\x93NUMPY\x02\x00", struct.pack("<I", 1 << 30), zeros=1 << 30)


@refused_with(HIGH_RANK)
def npy_rank():
    header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (" + b"1," * 30000 + b")}"
    return write("m.npy", b"\x93NUMPY\x01\x00", struct.pack("<H", len(header)), header, bytes(4))


@refused_with(TOO_MANY_TENSORS)
def paddle_records():
    record = bytes(16) + struct.pack("<I", 4) + b"\x08\x05\x10\x00"
    return write("m.pdiparams", record * 4 * MB)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(number, body):
    return varint(number << 3 | 2) + varint(len(body)) + body


def onnx(graph):
    return write("m.onnx", b"\x08\x08", message(7, graph), message(8, b"\x10\x11"))


@refused_with("limit of 8,000,000 protobuf fields")
def onnx_nodes():
    return onnx(message(1, b"") * 45 * MB)


@refused_with(TOO_MANY_TENSORS)
def onnx_tensors():
    return onnx(
        b"".join(
            message(5, b"\x08\x00\x10\x01" + message(8, b"%d" % i)) for i in range(TENSORS + 1)
        )
    )


@refused_with(LONG_HEADER)
def onnx_header():
    return onnx(message(10, bytes(MB)) * 101)


@refused_with("nested messages")
def onnx_nesting():
    graph = b""
    for _ in range(1000):
        graph = message(1, message(5, message(6, graph)))
    return onnx(graph)


@refused_with(HIGH_RANK)
def onnx_rank():
    return onnx(message(5, message(1, b"\x01" * 7 * MB) + b"\x10\x01"))


@refused_with(EXPANDS)
def onnx_shared_bytes():
    write("data", zeros=4 * MB)
    tensor = b"\x08" + varint(MB) + b"\x10\x01\x70\x01"
    tensor += message(13, message(1, b"location") + message(2, b"data"))
    return onnx(b"".join(message(5, tensor + message(8, b"%d" % i)) for i in range(2000)))


def openvino(layers, zeros=0):
    return write("m.xml", b'<net version="11"><layers>', layers, b"</layers></net>", zeros=zeros)


def constants(count, elements):
    Path("m.bin").write_bytes(bytes(elements))
    layer = b'<layer id="%d" type="Const"><data element_type="u8" shape="%d" offset="0" size="%d"/>'
    layer += b'<output><port id="0"/></output></layer>'
    return openvino(b"".join(layer % (i, elements, elements) for i in range(count)))


@refused_with("limit of 200,000,000 XML bytes")
def openvino_size():
    return openvino(b"", zeros=200 * MB)


@refused_with("limit of 8,000,000 XML items")
def openvino_elements():
    return openvino(b"<a/>" * 49 * MB)


@refused_with("nested elements")
def openvino_nesting():
    return openvino(b"<a>" * 7 * MB + b"</a>" * 7 * MB)


@refused_with(TOO_MANY_TENSORS)
def openvino_tensors():
    return constants(TENSORS + 1, 1)


@refused_with(EXPANDS)
def openvino_shared_bytes():
    return constants(2000, 4 * MB)
