"""Text to image with an exported Stable Diffusion pipeline."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Self, Unpack

import numpy as np
from numpy.typing import DTypeLike, NDArray

from weightcast import _core
from weightcast.errors import UsageError
from weightcast.model import Source
from weightcast.options import PathLike, Running, only, run_of
from weightcast.session import Compiling, compiling_of

NumpyGenerator = np.random.Generator | np.random.RandomState
Generators = NumpyGenerator | Sequence["Generators"] | Mapping[str, "Generators"]


def seed_from(generator: Generators) -> int:
    """Draws a seed from each generator, and combines them. A dict is read in order of its keys."""
    if isinstance(generator, np.random.Generator | np.random.RandomState):
        return int.from_bytes(generator.bytes(4), "little")
    members = (
        [generator[key] for key in sorted(generator)]
        if isinstance(generator, Mapping)
        else generator
    )
    if not isinstance(members, list | tuple) or not members:
        raise UsageError(
            f"generator must be NumPy's, or a list or dict of those, not {generator!r}"
        )
    seeds = [seed_from(member) for member in members]
    digest = hashlib.sha256(b"".join(seed.to_bytes(4, "little") for seed in seeds)).digest()
    return seeds[0] if len(seeds) == 1 else int.from_bytes(digest[:4], "little")


class Picture:
    """A generated picture. `np.asarray` gives its pixels: uint8 [height, width, 3]."""

    def __init__(self, native: _core.Picture) -> None:
        self._native = native
        self.is_flagged = native.is_flagged
        """Whether the safety checker has made it black."""
        self.settings = dict(native.settings)
        """The settings that reproduce the picture, such as "Seed"."""

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[np.uint8]:
        pixels = np.frombuffer(self._native.pixels(), np.uint8)
        return np.asarray(pixels.reshape(self._native.height, self._native.width, 3), dtype)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Writes a PNG that records the picture's settings."""
        self._native.save(path, force)


class Pipeline:
    """Makes pictures from prompts. Each of its graphs is compiled when it is first needed."""

    def __init__(self, native: _core.Pipeline, running: Running) -> None:
        self._native = native
        self._running = running
        self._lock = threading.Lock()

    @classmethod
    def from_pretrained(
        cls,
        source: PathLike,
        *,
        embeddings: PathLike | Iterable[PathLike] | Mapping[str, Source] = (),
        static: bool = False,
        safety_checker: bool = True,
        **options: Unpack[Compiling],
    ) -> Self:
        """`embeddings` are textual inversions; in a dict, each is under its token."""
        request = compiling_of(options) | {
            "embeddings": embeddings.items() if isinstance(embeddings, Mapping) else embeddings,
            "static": static,
            "no_safety_checker": not safety_checker,
        }
        return cls(_core.pipeline(source, request, run_of(options)), only(options, Running))

    def __call__(
        self,
        prompt: str | Sequence[str],
        *,
        negative_prompt: str | Sequence[str] | None = None,
        images_per_prompt: int = 1,
        width: int | None = None,
        height: int | None = None,
        steps: int | None = None,
        guidance: float | None = None,
        scheduler: str | None = None,
        seed: int | None = None,
        generator: Generators | None = None,
        progress: Callable[[str, int, int], object] | None = None,
    ) -> list[Picture]:
        """`seed` is that of torch's CPU generator, and so gives the picture that diffusers does."""
        if seed is not None and generator is not None:
            raise UsageError("pass a seed or a generator, and not both")
        seed = seed if generator is None else seed_from(generator)
        request = dict(locals())
        run = run_of(self._running | Running(progress=progress or self._running.get("progress")))
        with self._lock:
            return [Picture(each) for each in self._native.generate(request, run)]

    def tokenize(self, prompt: str) -> list[list[int]]:
        """The ids that each text encoder is given."""
        return self._native.tokenize(prompt)
