"""Models as lazy mappings of names to tensors."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Unpack

import numpy as np
from numpy.typing import DTypeLike, NDArray

from weightcast import _core, arrays
from weightcast.errors import Error
from weightcast.metadata import remembering
from weightcast.options import PathLike, Reading, Running, check_names, run_of


class Tensor:
    """A tensor that has not been read. `np.asarray` and any `from_dlpack` read it."""

    def __init__(
        self,
        name: str,
        native: _core.Tensor,
        tied_to: str | None = None,
        is_linear: bool | None = None,
    ) -> None:
        self.name = name
        self.native = native
        self.tied_to = tied_to
        """If the tensor is tied to an earlier one of the model, the name of that one."""
        self.is_linear = is_linear
        """Whether it is a Linear layer's weight, where Paddle's layout has needed to know."""

    @property
    def dtype(self) -> str:
        """The type in which the tensor is stored, such as "BF16", "Q4_K" or "NF4"."""
        return self.native.stored_type

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.native.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.native.stored_bytes

    def numpy(self) -> NDArray[Any]:
        """Types that NumPy lacks become float32."""
        array: NDArray[Any] = arrays.array_of(*self._read("numpy"), "numpy")
        return array

    def _read(self, framework: arrays.Framework) -> tuple[arrays.Bytes, _core.Tensor]:
        held = arrays.as_held(self.native, framework, None)
        return arrays.read_bytes({self.name: held}, run_of({}))[self.name], held

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        data, held = self._read("torch")
        return _core.typed(data, held.dtype, held.shape).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0)  # The CPU.

    def __repr__(self) -> str:
        return f"<weightcast.Tensor {self.name!r} {self.dtype} {list(self.shape)}>"


@dataclass
class Tally:
    tensors: int = 0
    parameters: int = 0
    bytes: int = 0


class Model(Mapping[str, Tensor]):
    """What `open` returns. Its files stay open while it or one of its tensors lives."""

    def __init__(self, native: _core.Model) -> None:
        self.native = native
        self._tensors = {entry[0]: Tensor(*entry) for entry in native.entries()}

    def __getitem__(self, name: str) -> Tensor:
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    @property
    def format(self) -> str:
        return self.native.format

    @property
    def notes(self) -> list[str]:
        """What the reader chose, changed, guessed and left out."""
        return self.native.notes

    @property
    def guesses(self) -> list[str]:
        """Those of the notes that tell of a guess."""
        return self.native.guesses

    @property
    def components(self) -> list[str]:
        """A pipeline's components. Each tensor's name starts with its component's and a slash."""
        return self.native.components

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return {key: remembering(*typed) for key, typed in self.native.metadata().items()}

    @cached_property
    def config(self) -> dict[str, Any] | None:
        return None if self.native.config is None else dict(json.loads(self.native.config))

    @property
    def types(self) -> dict[str, Tally]:
        types: dict[str, Tally] = {}
        for tensor in self.values():
            tally = types.setdefault(tensor.dtype, Tally())
            tally.tensors += 1
            tally.parameters += tensor.size
            tally.bytes += tensor.nbytes
        return types

    def parameters(self, prefix: str = "") -> int:
        """The number of weights in the tensors whose names start with `prefix`."""
        return sum(tensor.size for name, tensor in self.items() if name.startswith(prefix))

    def __repr__(self) -> str:
        return (
            f"<weightcast.Model {self.format}, {len(self)} tensors, {self.parameters():,} weights>"
        )


Source = PathLike | Mapping[str, Any]


def open(source: PathLike, **options: Unpack[Reading]) -> Model:
    """Opens a file, a folder, a shard or `hf://owner/name[@revision][/path]`, by its content.

    Only headers are read, and nothing in the file is ever executed.
    """
    check_names(options, Running, _core.open_keys)
    return Model(native_model(source, options))


def native_model(source: Source, options: Reading) -> _core.Model:
    """`source` may also be an open model, or a mapping of arrays."""
    return _core.open({**options, "source": source}, run_of(options))


def source_of(source: Mapping[str, Any]) -> _core.Source:
    """The extension module calls this for a mapping that is passed in place of a path."""
    if isinstance(source, Model):
        return _core.Source.of_model(source.native)
    native = _core.Model()
    # Arrays that are the same memory stay one tensor, and so tied. All are held at once, or one
    # that a lazy mapping makes could get the address of an earlier one.
    seen: dict[object, _core.Tensor] = {}
    items = list(source.items())
    for name, array in items:
        identity = _identity_of(array)
        if identity not in seen:
            with naming(name):
                is_ours = isinstance(array, Tensor)
                seen[identity] = array.native if is_ours else arrays.tensor_of(array)
        native.add(name, seen[identity], array.name if arrays.is_paddles(array) else "")
    return _core.Source.of_arrays(native, _are_paddles([array for _, array in items]))


def _are_paddles(values: list[Any]) -> bool | None:
    """None if only some of the matrices are."""
    matrices = [each for each in values if len(getattr(each, "shape", ())) == 2]
    answers = set(map(arrays.is_paddles, matrices or values))
    return None if matrices and len(answers) > 1 else answers == {True}


@contextmanager
def naming(tensor: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise type(error)(f"tensor {tensor!r}: {error}") from None


def _identity_of(array: Any) -> object:
    stored = getattr(array, "blocks", array)
    if not hasattr(stored, "untyped_storage") or stored.is_conj() or stored.is_neg():
        return id(array)
    return (stored.device, stored.data_ptr(), stored.dtype, array.shape, stored.stride())
