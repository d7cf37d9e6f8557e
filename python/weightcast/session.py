"""Exported graphs, run on ONNX Runtime or OpenVINO."""

import importlib.util
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, Unpack

from numpy.typing import NDArray

from weightcast import _core
from weightcast.converting import Converting, Merging, merged
from weightcast.errors import UsageError
from weightcast.loading import load
from weightcast.model import Model, Source, native_model
from weightcast.operations import convert, refilled
from weightcast.options import (
    Globs,
    PathLike,
    Reaching,
    Report,
    check_names,
    only,
    run_of,
    without,
)

# For each runtime: the environment variable that names its library, and its wheel's folder for it.
_WHEELS = {
    "onnxruntime": ("WEIGHTCAST_ONNXRUNTIME", "capi"),
    "openvino": ("WEIGHTCAST_OPENVINO", "libs"),
}


class Compiling(Reaching, Merging, total=False):
    runtime: str | None
    device: str | None
    precision: str | None
    options: Mapping[str, object]
    """OpenVINO's properties, or ONNX Runtime's session and provider options."""
    compile_cache: PathLike | None
    variant: str | None
    weights: Source | None
    exported_from: Source | None
    not_folded: Globs
    prediction: str | None
    ema: bool
    exclude: Globs


class Port(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int | str | None, ...] | None
    """A dynamic dimension is its name, or None."""


def graphs_of(source: PathLike, file_name: str | None, options: Compiling) -> _core.Model:
    check_names(options, Compiling)
    if options.get("weights") is None and any(map(options.get, ("ema", "prediction", "exclude"))):
        raise UsageError("ema, prediction and exclude go with weights")
    # As in the command, a variant is the checkpoint's if there is one.
    has_weights = options.get("weights") is not None
    reading = _core.OpenOptions(without(options, "ema", "prediction", *["variant"] * has_weights))
    graphs = _core.open_graphs(source, file_name or "", reading, run_of(options))
    return merged(refilled(graphs, only(options, Converting), options.get("variant")), options)


def compiling_of(options: Compiling) -> _core.SessionOptions:
    """Builds a session's options, and points the library at this interpreter's runtimes."""
    for package, (variable, folder) in _WHEELS.items():
        spec = importlib.util.find_spec(package)
        if spec and spec.origin and (libraries := Path(spec.origin).with_name(folder)).is_dir():
            os.environ.setdefault(variable, str(libraries))
    settings = {key: str(value) for key, value in (options.get("options") or {}).items()}
    return _core.SessionOptions({**options, "options": settings})


class Session:
    """A compiled graph. Call it with arrays by keyword, and get a dict of NumPy arrays."""

    def __init__(self, graphs: _core.Model, native: _core.Session) -> None:
        self._graphs = graphs
        self._native = native
        self._lock = threading.Lock()

    @classmethod
    def from_pretrained(
        cls,
        source: PathLike,
        *,
        file_name: str | None = None,
        shapes: Mapping[str, Sequence[int]] | None = None,
        **options: Unpack[Compiling],
    ) -> Self:
        """From a file, an exported folder or the Hub. `file_name` picks one graph of several, and
        `shapes` makes inputs static. `weights` and `loras` are applied in memory."""
        graphs, compiling = graphs_of(source, file_name, options), compiling_of(options)
        compiling.shapes = {name: list(shape) for name, shape in (shapes or {}).items()}
        return cls(graphs, _core.compile(graphs, compiling, run_of(options)))

    @property
    def inputs(self) -> list[Port]:
        return [Port(*port) for port in self._native.inputs()]

    @property
    def outputs(self) -> list[Port]:
        return [Port(*port) for port in self._native.outputs()]

    @property
    def properties(self) -> dict[str, Any]:
        """The runtime, its version, the device, the precision and all settings."""
        with self._lock:
            return self._native.properties()

    def __call__(self, /, **inputs: Any) -> dict[str, NDArray[Any]]:
        return self.run(inputs)

    def run(
        self, inputs: Mapping[str, Any], outputs: Sequence[str] = ()
    ) -> dict[str, NDArray[Any]]:
        """Runs the graph, and returns the named `outputs`, or all of them by default."""
        given = native_model(inputs, {"raw": True})
        with self._lock:
            results = self._native.run(given, list(outputs))
        return load(Model(results))

    def save_pretrained(
        self, folder: PathLike, *, file_name: str | None = None, **options: Unpack[Converting]
    ) -> Report:
        """Writes the graph with its present weights and side files, with `convert`'s options."""
        options["graph_name"] = file_name
        return convert(Model(self._graphs), os.path.join(folder, ""), **options)
