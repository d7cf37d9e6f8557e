"""The options that change a model on its way to a file or into memory."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, TypedDict, cast

from weightcast import _core
from weightcast.metadata import typed_text
from weightcast.model import Model, Source
from weightcast.options import Globs, PathLike, Reading, run_of

Pairs = Mapping[str, str] | Iterable[tuple[str, str]]
Lora = Source | tuple[Source, float] | tuple[Source, float, float]
"""An adapter, alone or followed by its strength and its strength in the text encoders."""
Loras = Lora | Sequence[Lora] | Mapping[str, float] | Mapping[PathLike, float]


class LoraFacts(TypedDict, total=False):
    lora_alpha: float | Sequence[float | None] | None
    """With several adapters, one alpha for each. None takes the alpha from the adapter's files."""
    altered_base: bool


class Merging(LoraFacts, total=False):
    loras: Loras | None
    allow_unmatched: bool


class Transforming(Reading, Merging, total=False):
    rules: Pairs
    effort: str | None
    imatrix: PathLike | None
    clamp: bool | float
    layout: str | None
    like: PathLike | None
    include: Globs
    exclude: Globs
    rename: Pairs


class Converting(Transforming, total=False):
    type: str | Sequence[str] | None
    """Several types make a file each, with "{type}" in the name of the output."""
    size: int | str | None
    weights: Source | None
    """For a graph, the checkpoint to fill it from."""
    exported_from: Source | None
    """With `weights`, the checkpoint that the graph was exported from."""
    not_folded: Globs
    """The parameters and constants of a graph that its export folded nothing into or out of."""
    graph_name: str | None
    target: str | None
    """The command's --for."""
    set: Mapping[str, Any]
    unset: Globs
    format: str | None
    shard_size: int | str | None
    force: bool


def converting_with(options: Mapping[str, Any], **changes: Any) -> Converting:
    return cast(Converting, {**options, **changes})


def _each_lora(loras: Loras | None) -> list[Any]:
    """Lists the adapters. A mapping may be one's tensors, and a tuple one with its strengths."""
    if loras is None:
        return []
    if isinstance(loras, Mapping) and all(isinstance(each, Real) for each in loras.values()):
        return list(loras.items())
    if isinstance(loras, tuple) and any(isinstance(each, Real) for each in loras):
        return [loras]
    return list(loras) if isinstance(loras, list | tuple) else [loras]


def request_of(options: Mapping[str, Any]) -> dict[str, Any]:
    """Spells the few keywords whose Python values have a meaning of their own as a request does."""
    typed = {key: typed_text(value) for key, value in (options.get("set") or {}).items()}
    types = options.get("type")
    return {
        **options,
        "type": ",".join(types) if isinstance(types, list | tuple) else types,
        "loras": _each_lora(options.get("loras")),
        "clamp": options.get("clamp") or None,
        "shard_size": options.get("shard_size") or None,
        "set": {f"{key}:{kind}": text for key, (kind, text) in typed.items()},
    }


def transformed(native: _core.Model, options: Converting, for_paddle: bool = False) -> Model:
    return Model(_core.transform(native, request_of(options), for_paddle, run_of(options)))
