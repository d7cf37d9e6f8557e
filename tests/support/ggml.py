"""ggml itself, from conda-forge's llama.cpp."""

import ctypes
import functools

import gguf
import numpy as np

from support.command import CACHE

LLAMA_CPP = CACHE / "conda/llama.cpp"


@functools.cache
def library():
    return ctypes.CDLL(LLAMA_CPP / "lib/libggml-base.so")


def pointer(array):
    return array.ctypes.data_as(ctypes.c_void_p)


def quantize(array, dtype, importance=None):
    kind = gguf.GGMLQuantizationType[dtype]
    packed = np.zeros(gguf.quant_shape_to_byte_shape(array.shape, kind), np.uint8)
    rows, columns = map(ctypes.c_int64, array.shape)
    if importance is None and dtype.startswith(("IQ1", "IQ2")):
        importance = np.ones(array.shape[1], np.float32)
    weighted = None if importance is None else pointer(importance)
    library().ggml_quantize_chunk(
        kind.value, pointer(array), pointer(packed), ctypes.c_int64(0), rows, columns, weighted
    )
    return packed


def dequantize(packed, dtype):
    values = np.zeros(
        gguf.quant_shape_from_byte_shape(packed.shape, gguf.GGMLQuantizationType[dtype]), np.float32
    )
    name = dtype.lower().replace("_k", "_K")
    getattr(library(), f"dequantize_row_{name}")(
        pointer(packed), pointer(values), ctypes.c_int64(values.size)
    )
    return values


def accepts(path):
    class Options(ctypes.Structure):
        _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))

    library().gguf_init_from_file.restype = ctypes.c_void_p
    return library().gguf_init_from_file(str(path).encode(), Options(True, None)) is not None
