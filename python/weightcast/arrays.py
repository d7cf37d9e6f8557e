"""Passes tensors to and from NumPy, torch and Paddle, without copying what is contiguous in RAM."""

import math
import mmap
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from weightcast import _core
from weightcast.errors import UnsupportedError, UsageError

Framework = Literal["numpy", "torch", "paddle"]
Bytes = NDArray[np.uint8]

_CACHE_LINE = 64
_HUGE_PAGE = 1 << 21

# NumPy with ml_dtypes, torch and Paddle agree on these names.
FRAMEWORK_NAMES = {
    "BOOL": "bool",
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "C64": "complex64",
    "C128": "complex128",
}
OUR_NAMES = {theirs: ours for ours, theirs in FRAMEWORK_NAMES.items()}
_ALIASES = {
    "fp16": "f16",
    "half": "f16",
    "fp32": "f32",
    "float": "f32",
    "fp64": "f64",
    "double": "f64",
}
_FLOAT8 = {name for name in FRAMEWORK_NAMES if name.startswith("F8")}
# What a framework lacks is widened to F32.
_LACKING = {"numpy": {"BF16", *_FLOAT8}, "torch": set(), "paddle": _FLOAT8}


def type_name(dtype: object) -> str | None:
    """weightcast's name for an element type, given as a name or as a framework's object."""
    text = np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else str(dtype)
    text = text.lower().rpartition(".")[2]
    text = _ALIASES.get(text, text)
    return text.upper() if text.upper() in FRAMEWORK_NAMES else OUR_NAMES.get(text)


def check_framework(framework: str) -> None:
    if framework not in _LACKING:
        raise UsageError(f"framework must be numpy, torch or paddle, not {framework!r}")


def as_held(
    tensor: _core.Tensor, framework: Framework, dtype: str | None, clamp: float | None = None
) -> _core.Tensor:
    """The tensor in a type that the framework has, with floats cast to `dtype` but no integers."""
    if dtype is not None and dtype != tensor.dtype and (tensor.is_floating or tensor.is_quantized):
        widens = dtype == "F32" and tensor.dtype != "F64" and clamp is None
        tensor = tensor.decoded() if widens else tensor.recoded(dtype, clamp)
    if tensor.dtype in _LACKING[framework] and dtype in _LACKING[framework]:
        raise UsageError(f"{framework} has no {FRAMEWORK_NAMES[tensor.dtype]}")
    return (
        tensor.decoded() if tensor.is_quantized or tensor.dtype in _LACKING[framework] else tensor
    )


def allocate(size: int) -> Bytes:
    """Uses huge pages where possible, since small ones take longer to fault in than to fill."""
    if size < _HUGE_PAGE or not hasattr(mmap, "MADV_HUGEPAGE"):
        return _aligned(np.empty(size + _CACHE_LINE, np.uint8), size, _CACHE_LINE)
    try:
        pages = mmap.mmap(-1, size + _HUGE_PAGE, mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate {size:,} bytes") from error
    padded = np.frombuffer(pages, np.uint8)
    data = _aligned(padded, size, _HUGE_PAGE)
    # The last part stays in small pages, so that no memory is wasted.
    with suppress(OSError):
        start = data.ctypes.data - padded.ctypes.data
        pages.madvise(mmap.MADV_HUGEPAGE, start, size - size % _HUGE_PAGE)
    return data


def _aligned(padded: Bytes, size: int, alignment: int) -> Bytes:
    start = -padded.ctypes.data % alignment
    return padded[start : start + size]


def read_bytes(
    tensors: Mapping[str, _core.Tensor], run: _core.Run, mappings: _core.Mappings | None = None
) -> dict[str, Bytes]:
    """Reads each tensor's bytes. With `mappings`, those that need no change view the file."""
    places, unread = {}, []
    for name, tensor in tensors.items():
        place = mappings.claim(tensor) if mappings else None
        if place is None:
            place = allocate(tensor.bytes)
            unread.append((name, tensor, place))
        places[name] = place
    _core.read(unread, run)
    return places


def array_of(data: Bytes, tensor: _core.Tensor, framework: Framework) -> Any:
    """The framework's view of a tensor's bytes."""
    if tensor.dtype not in FRAMEWORK_NAMES:
        raise UnsupportedError(f"{framework} has no type for {tensor.dtype}")
    if framework == "numpy":
        return data.view(FRAMEWORK_NAMES[tensor.dtype]).reshape(tensor.shape)
    module = __import__(framework)
    if math.prod(tensor.shape) == 0:
        return module.empty(tensor.shape, dtype=getattr(module, FRAMEWORK_NAMES[tensor.dtype]))
    return module.from_dlpack(_core.typed(data, tensor.dtype, tensor.shape))


def bytes_of_torch(tensor: Any) -> Bytes:
    import torch

    flat = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous().reshape(-1)
    # A lone element counts as contiguous whatever its stride, which view does not accept.
    flat = flat.as_strided(flat.shape, (1,))
    return np.from_dlpack(flat.view(torch.uint8)).view(np.uint8) if len(flat) else allocate(0)


def is_paddles(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("paddle"), "Tensor", ()))


def tensor_of(array: Any) -> _core.Tensor:
    """A view of a framework's tensor, which it keeps alive."""
    if hasattr(array, "blocks"):
        return _core.borrow(bytes_of_torch(array.blocks), array.packed_type, list(array.shape))
    kind = getattr(array, "dtype", type(array).__name__)
    if not hasattr(array, "dtype"):
        array = np.asarray(array)
    dtype = type_name(array.dtype)
    if dtype is None:
        raise UnsupportedError(f"no weight has the type {kind}")
    if hasattr(array, "resolve_conj"):
        return _core.borrow(bytes_of_torch(array), dtype, list(array.shape))
    values = np.asarray(array.numpy() if hasattr(array, "numpy") else array)
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(-1)
    return _core.borrow(values.view(np.uint8), dtype, list(array.shape))
