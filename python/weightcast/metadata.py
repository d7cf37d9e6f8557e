"""Metadata between Python's values and the library's, which have widths as GGUF's do."""

import json
from typing import Any

import numpy as np


class _Stored:
    """A value that remembers its type in the file, and so is written back the same."""

    stored_type: str

    def __reduce_ex__(self, protocol: object) -> Any:
        """Pickles as a plain value, so that unpickling does not need weightcast."""
        plain = type(self).__bases__[-1]
        return plain, (plain(self),)

    def __deepcopy__(self, memo: object) -> Any:
        return remembering(self.stored_type, type(self).__bases__[-1](self))


class _Int(_Stored, int):
    pass


class _Float(_Stored, float):
    pass


class _List(_Stored, list[Any]):
    pass


_REMEMBERING = {int: _Int, float: _Float, list: _List}
# Plain values are written in these types anyway, so they need not remember them.
_USUAL = ("u32", "f32", "i32[]", "f32[]", "str[]", "bool[]")


def remembering(stored_type: str, value: Any) -> Any:
    if type(value) not in _REMEMBERING or (stored_type in _USUAL and value != []):
        return value
    stored = _REMEMBERING[type(value)](value)
    stored.stored_type = stored_type
    return stored


def _in_32_bits(array: Any) -> Any:
    """Narrows the array to 32 bits if that keeps its exact values or their decimal digits."""
    narrow = np.float32 if array.dtype.kind == "f" else np.int32 if array.ndim else np.uint32
    with np.errstate(over="ignore"):
        shorter = array.astype(narrow)
    as_typed = shorter.astype(str).astype(array.dtype)
    fits = any(np.array_equal(each, array, equal_nan=True) for each in (shorter, as_typed))
    return shorter if fits else array


def typed_text(value: object) -> tuple[str, str]:
    """A value's type and text. Python's numbers get the widths that GGUF's readers expect where
    those hold them, and NumPy's keep their own."""
    if isinstance(value, str):
        return "str", value
    if isinstance(value, _Stored):
        is_number = not value.stored_type.startswith(("str", "bool"))
        return value.stored_type, str(value) if is_number else json.dumps(value)
    if isinstance(value, list | tuple) and any(isinstance(each, list | tuple) for each in value):
        return "str", json.dumps(value)
    array = np.asarray(value)
    kind, suffix = array.dtype.kind, "[]" * array.ndim
    if kind not in "Ubiuf" or array.ndim > 1:
        return "str", json.dumps(value)
    if kind in "Ub":
        return ("str" if kind == "U" else "bool") + suffix, json.dumps(array.tolist())
    if not isinstance(value, np.generic | np.ndarray):
        array = _in_32_bits(array)
    bits = max(8 * array.itemsize, 32 if kind == "f" else 8)
    return f"{array.dtype.kind}{bits}{suffix}", str(array.tolist())
