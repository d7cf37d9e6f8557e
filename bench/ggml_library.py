"""ggml's own encoders and decoders, from conda-forge's llama.cpp."""

import ctypes
import functools
import os
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

LLAMA_CPP = Path(os.environ["WEIGHTCAST_CACHE"]) / "conda/llama.cpp"

Floats = NDArray[np.float32]


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(str(LLAMA_CPP / "lib/libggml-base.so"))


def pointer(array: NDArray[np.generic] | None) -> ctypes.c_void_p | None:
    return None if array is None else array.ctypes.data_as(ctypes.c_void_p)


def encode(weights: Floats, dtype: str, importance: Floats | None) -> NDArray[np.uint8]:
    kind = gguf.GGMLQuantizationType[dtype]
    packed = np.zeros(gguf.quant_shape_to_byte_shape(weights.shape, kind), np.uint8)
    first, rows, columns = map(ctypes.c_int64, (0, *weights.shape))
    library().ggml_quantize_chunk(
        kind.value, pointer(weights), pointer(packed), first, rows, columns, pointer(importance)
    )
    return packed


def decode(packed: NDArray[np.uint8], dtype: str) -> Floats:
    shape = gguf.quant_shape_from_byte_shape(packed.shape, gguf.GGMLQuantizationType[dtype])
    values = np.empty(shape, np.float32)
    decoder = getattr(library(), "dequantize_row_" + dtype.lower().replace("_k", "_K"))
    decoder(pointer(packed), pointer(values), ctypes.c_int64(values.size))
    return values
