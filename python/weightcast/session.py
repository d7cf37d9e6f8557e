"""Exported graphs, run on ONNX Runtime or OpenVINO."""

import importlib.util
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, Unpack

from numpy.typing import NDArray

from weightcast import _core
from weightcast.converting import Converting, Merging, request_of
from weightcast.loading import load
from weightcast.model import Model, Source, native_model
from weightcast.operations import convert
from weightcast.options import Globs, PathLike, Reaching, Report, Running, check_names, run_of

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


def compiling_of(options: Compiling) -> dict[str, Any]:
    """Makes the request for a session, and points the library at this interpreter's runtimes."""
    check_names(options, Running, _core.graph_keys)
    for package, (variable, folder) in _WHEELS.items():
        spec = importlib.util.find_spec(package)
        if spec and spec.origin and (libraries := Path(spec.origin).with_name(folder)).is_dir():
            os.environ.setdefault(variable, str(libraries))
    settings = {key: str(value) for key, value in (options.get("options") or {}).items()}
    return request_of({**options, "options": settings})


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
        static = {name: list(shape) for name, shape in (shapes or {}).items()}
        request, run = compiling_of(options), run_of(options)
        return cls(*_core.compile(source, file_name or "", static, request, run))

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
