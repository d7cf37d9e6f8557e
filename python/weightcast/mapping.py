"""Tensors that are views of their safetensors file, for `load(mmap=True)`."""

import json
import mmap
from pathlib import Path
from typing import Any

import numpy as np

from weightcast import arrays
from weightcast.model import Model


def _bytes_by_name(path: Path) -> dict[str, arrays.Bytes]:
    """The header has been checked when the model was opened."""
    with path.open("rb") as file:
        data = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    return {name: data[start:][slice(*entry["data_offsets"])] for name, entry in header.items()}


def mapped(model: Model, framework: arrays.Framework, dtype: str | None) -> dict[str, Any]:
    """Those tensors that the framework takes just as they lie in local files."""
    files = model.native.files
    # Whatever a reader changes, it leaves a note of.
    is_as_stored = model.format == "safetensors" and not model.notes and not model.components
    if not is_as_stored or not all(file.is_file() for file in files):
        return {}
    views = {}
    for file in files:
        for name, data in _bytes_by_name(file).items() if file.suffix != ".json" else ():
            native = model[name].native if name in model else None
            if native is None or native.stored_type != native.dtype or native.bytes != len(data):
                continue
            is_aligned = data.ctypes.data % (native.bytes // max(model[name].size, 1) or 1) == 0
            if is_aligned and arrays.as_held(native, framework, dtype) is native:
                views[name] = arrays.array_of(data, native, framework)
    return views
