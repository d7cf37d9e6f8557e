"""The C++ library, as python/native binds it. Its headers document each name."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Path: TypeAlias = str | os.PathLike[str]
_Bytes: TypeAlias = NDArray[np.uint8]

version: str

class Run:
    def __init__(
        self,
        threads: int,
        on_warning: Callable[[str], object],
        on_progress: Callable[[str, int, int], object] | None,
        families: Sequence[_Path],
    ) -> None: ...

class Tensor:
    dtype: str
    shape: list[int]
    bytes: int
    stored_type: str
    stored_bytes: int
    is_floating: bool
    is_quantized: bool
    def reshaped(self, shape: Sequence[int], /) -> Tensor: ...
    def decoded(self) -> Tensor: ...
    def recoded(self, dtype: str, clamp: float | None, /) -> Tensor: ...

def block_of(dtype: str, /) -> tuple[int, int]: ...
def borrow(data: _Bytes, dtype: str, shape: Sequence[int], /) -> Tensor: ...
def typed(data: _Bytes, dtype: str, shape: Sequence[int], /) -> Any: ...
def read(wanted: Sequence[tuple[str, Tensor, _Bytes]], run: Run, /) -> None: ...

class Model:
    config: str | None
    format: str
    files: list[Path]
    notes: list[str]
    components: list[str]
    def add(self, name: str, tensor: Tensor, in_paddle: str, /) -> None: ...
    def copy(self) -> Model: ...
    def interpreted(self, options: OpenOptions, run: Run, /) -> Model: ...
    def for_paddle(self, overrides: LinearOverrides, run: Run, /) -> Model: ...
    def component(self, name: str, run: Run, /) -> Model: ...
    def entries(self) -> list[tuple[str, Tensor, str | None, bool | None]]: ...
    def metadata(self) -> dict[str, tuple[str, Any]]: ...
    def recognised(self, run: Run, /) -> list[tuple[str, str, str]]: ...
    def side_file(self, path: _Path, run: Run, /) -> str | None: ...

class HubOptions:
    revision: str
    token: str
    no_stored_token: bool
    cache_dir: _Path
    offline: bool
    force_download: bool

class LinearOverrides:
    def __init__(self, linear: Sequence[str], not_linear: Sequence[str], /) -> None: ...

class OpenOptions:
    raw: bool
    root: str | None
    ema: bool
    component: str
    variant: str
    prediction: str
    paddle_layout: bool
    overrides: LinearOverrides
    hub: HubOptions
    no_cache: bool

class Mappings:
    def claim(self, tensor: Tensor, /) -> _Bytes | None: ...

class Lora:
    lora_alpha: float | None
    altered_base: bool
    def __init__(self, weights: Model, strength: float, text: float | None, /) -> None: ...

class ConvertOptions:
    type: str
    size: int
    effort: str
    imatrix: _Path
    graph_name: str
    loras: list[Lora]
    allow_unmatched: bool
    target: str
    layout: str
    like: _Path
    include: list[str]
    exclude: list[str]
    unset: list[str]
    overrides: LinearOverrides
    shard_size: int
    format: str
    force: bool
    def add_rule(self, pattern: str, dtype: str, /) -> None: ...
    def add_rename(self, old: str, new: str, /) -> None: ...
    def set_clamp(self, limit: float, /) -> None: ...
    def set_metadata(self, key: str, kind: str, text: str, /) -> None: ...

class LoraOptions:
    dialect: str
    base: Model | None
    type: str
    word: str
    component: str
    allow_unmatched: bool
    lora_alpha: float | None
    altered_base: bool
    force: bool

class RankLimit:
    def __init__(self, rank: int | None, energy: float | None, /) -> None: ...

class CardOptions:
    def __init__(self, base_model: str, prompt: str, license: str, /) -> None: ...

class PullOptions:
    to: _Path
    include: list[str]
    exclude: list[str]
    model_only: bool
    component: str
    variant: str
    hub: HubOptions

class PushOptions:
    rivals: str
    not_secret: list[str]
    message: str
    private: bool
    include: list[str]
    exclude: list[str]
    card: CardOptions | None
    dry_run: bool
    hub: HubOptions

def parse_lora(text: _Path, /) -> tuple[str, float, float | None]: ...
def parse_size(option: str, text: str, /) -> int: ...
def open(path: _Path, options: OpenOptions, run: Run, /) -> Model: ...
def open_lora(path: _Path, options: OpenOptions, run: Run, /) -> Model: ...
def open_counterpart(path: _Path, options: OpenOptions, run: Run, /) -> Model: ...
def transform(model: Model, options: ConvertOptions, run: Run, /) -> Model: ...
def fetch_like_folder(like: _Path, options: HubOptions, run: Run, /) -> Path: ...
def convert(model: Model, out: str, options: ConvertOptions, dry_run: bool, run: Run, /) -> str: ...
def inspect(model: Model, prefix: str, hash: bool, stats: bool, run: Run, /) -> str: ...
def diff(a: Model, b: Model, tolerance: float, page: _Path, force: bool, run: Run, /) -> str: ...
def verify(path: _Path, target: str, options: OpenOptions, run: Run, /) -> str: ...
def convert_lora(lora: Model, out: str, options: LoraOptions, run: Run, /) -> str: ...
def combine_loras(loras: Sequence[Lora], out: str, options: LoraOptions, run: Run, /) -> str: ...
def resize_lora(
    lora: Model, out: str, limit: RankLimit, options: LoraOptions, run: Run, /
) -> str: ...
def extract_lora(
    base: Model, tuned: Model, out: str, limit: RankLimit, options: LoraOptions, run: Run, /
) -> str: ...
def pull(address: str, options: PullOptions, run: Run, /) -> str: ...
def push(path: _Path, address: str, options: PushOptions, run: Run, /) -> str: ...
def card(path: _Path, options: CardOptions, dry_run: bool, run: Run, /) -> str: ...

_Port: TypeAlias = tuple[str, str, tuple[int | str | None, ...] | None]

class SessionOptions:
    runtime: str
    device: str
    precision: str
    shapes: dict[str, list[int]]
    settings: dict[str, str]
    compile_cache: _Path

class Session:
    def inputs(self) -> list[_Port]: ...
    def outputs(self) -> list[_Port]: ...
    def properties(self) -> dict[str, Any]: ...
    def run(self, inputs: Model, outputs: Sequence[str], /) -> Model: ...

class GenerateOptions:
    prompts: list[str]
    negative_prompts: list[str]
    images_per_prompt: int
    width: int | None
    height: int | None
    steps: int | None
    guidance: float | None
    seed: int | None
    scheduler: str

class Picture:
    width: int
    height: int
    is_flagged: bool
    settings: list[tuple[str, str]]
    def pixels(self) -> bytearray: ...
    def save(self, path: _Path, force: bool, /) -> None: ...

class Pipeline:
    def generate(self, options: GenerateOptions, run: Run, /) -> list[Picture]: ...
    def tokenize(self, prompt: str, /) -> list[list[int]]: ...

def open_graphs(path: _Path, file: str, options: OpenOptions, run: Run, /) -> Model: ...
def with_weights(
    graphs: Model, weights: Model, exclude: Sequence[str], run: Run, exported_from: Model | None, /
) -> Model: ...
def with_not_folded(graphs: Model, globs: Sequence[str], /) -> Model: ...
def graph_format_asked(out: str, options: ConvertOptions, /) -> str: ...
def compile(graphs: Model, options: SessionOptions, run: Run, /) -> Session: ...
def pipeline(
    graphs: Model,
    session: SessionOptions,
    static: bool,
    safety_checker: bool,
    hub: HubOptions,
    embeddings: Sequence[tuple[Model, str]],
    run: Run,
    /,
) -> Pipeline: ...
