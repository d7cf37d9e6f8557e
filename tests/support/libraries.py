"""Saves and loads dicts of torch tensors through each format's own library."""

import atexit
import functools
import pickle
import subprocess
from pathlib import Path

import gguf
import numpy as np
import safetensors.torch
import torch

from support import environments
from support.command import CACHE, convert

TORCH_TYPES = {
    "BOOL": torch.bool,
    "U8": torch.uint8,
    "I8": torch.int8,
    "U16": torch.uint16,
    "I16": torch.int16,
    "U32": torch.uint32,
    "I32": torch.int32,
    "U64": torch.uint64,
    "I64": torch.int64,
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
    "F8_E4M3FNUZ": torch.float8_e4m3fnuz,
    "F8_E5M2FNUZ": torch.float8_e5m2fnuz,
    "F8_E8M0": torch.float8_e8m0fnu,
    "F4": torch.float4_e2m1fn_x2,
    "C64": torch.complex64,
    "C128": torch.complex128,
}


def raw_bytes(tensor):
    flat = tensor.detach().resolve_conj().resolve_neg().reshape(-1)
    return torch.empty(flat.shape, dtype=flat.dtype).copy_(flat).view(torch.uint8).numpy().tobytes()


def assert_same(actual, expected):
    """Same names, types, shapes and bits."""
    assert sorted(actual) == sorted(expected)
    for name, tensor in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (tensor.dtype, tensor.shape), name
        same = raw_bytes(actual[name]) == raw_bytes(tensor)
        assert same, name


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def random_bits(dtype, shape):
    """Any pattern at all, NaN payloads included."""
    count = int(np.prod(shape))
    data = np.random.default_rng(count).integers(
        0, 2 if dtype == torch.bool else 256, (count + 1) * dtype.itemsize, np.uint8
    )
    return torch.from_numpy(data).view(dtype)[:count].reshape(shape)


def relative_error(actual, expected):
    actual, expected = torch.as_tensor(actual).double(), torch.as_tensor(expected).double()
    return ((actual - expected).norm() / expected.norm()).item()


def to_array(tensor):
    """BF16 becomes its bits, as in Paddle."""
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def from_array(array):
    tensor = torch.from_numpy(np.array(array, order="C"))
    return tensor.view(torch.bfloat16) if tensor.dtype == torch.uint16 else tensor


def write_gguf(path, tensors, describe=lambda writer: None, architecture="test", **options):
    """A tensor is an array, or a pair of packed rows and their type."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    describe(writer)
    for name, tensor in tensors.items():
        array, raw_dtype = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, array, raw_dtype=raw_dtype)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def gguf_tensors(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def gguf_fields(path):
    fields = gguf.GGUFReader(path).fields
    return {key: field.contents() for key, field in fields.items() if not key.startswith("GGUF.")}


def _load_gguf(path):
    loaded = {}
    for name, tensor in gguf_tensors(path).items():
        shape = [int(extent) for extent in reversed(tensor.shape)]
        kind, data = tensor.tensor_type, np.array(tensor.data)
        if kind.name == "BF16":
            data = data.view(np.uint16)
        elif kind.name not in TORCH_TYPES:
            data = gguf.dequantize(data, kind)
        loaded[name] = from_array(data).reshape(shape)
    return loaded


def _save_gguf(tensors, path):
    def stored(tensor):
        is_bf16 = tensor.dtype == torch.bfloat16
        return (to_array(tensor), gguf.GGMLQuantizationType.BF16 if is_bf16 else None)

    write_gguf(path, {name: stored(tensor) for name, tensor in tensors.items()})


def _load_torch(path):
    loaded = torch.load(path, weights_only=True)
    assert_same(torch.load(path, weights_only=True, mmap=True), loaded)
    return loaded


@functools.cache
def _paddle_process():
    script = Path(__file__).with_name("paddle_server.py")
    process = subprocess.Popen(
        [environments.python_of("paddle"), script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=CACHE,
    )
    atexit.register(process.communicate)
    return process


def paddle(function, path, *arguments):
    """Calls a function of paddle_server.py, in Paddle's own environment."""
    environments.require_mark()
    process = _paddle_process()
    pickle.dump((function, (str(Path(path).resolve()), *arguments)), process.stdin)
    process.stdin.flush()
    failure, result = pickle.load(process.stdout)
    assert not failure, failure
    return result


def _save_paddle(tensors, path):
    paddle("save", path, {name: to_array(tensor) for name, tensor in tensors.items()})


def _load_paddle(path):
    return {name: from_array(array) for name, array in paddle("load", path).items()}


def _save_npz(tensors, path):
    np.savez(path, **{name: tensor.numpy() for name, tensor in tensors.items()})


def _load_npz(path):
    with np.load(path, allow_pickle=False) as arrays:
        return {name: torch.from_numpy(arrays[name]) for name in arrays.files}


_LIBRARIES = {
    ".safetensors": (safetensors.torch.save_file, safetensors.torch.load_file),
    ".pt": (torch.save, _load_torch),
    ".bin": (torch.save, _load_torch),
    ".pth": (functools.partial(torch.save, _use_new_zipfile_serialization=False), None),
    ".gguf": (_save_gguf, _load_gguf),
    ".pdparams": (_save_paddle, _load_paddle),
    ".npz": (_save_npz, _load_npz),
}


def save(tensors, path):
    """The extension picks the library; .pth is PyTorch's older stream."""
    _LIBRARIES[Path(path).suffix][0](tensors, str(path))
    return path


def load(path):
    return _LIBRARIES[Path(path).suffix][1](str(path))


def read(model, *options):
    """What weightcast finds in a model, by way of a safetensors file."""
    convert(model, "read.safetensors", *options)
    return {name: tensor.clone() for name, tensor in load("read.safetensors").items()}
