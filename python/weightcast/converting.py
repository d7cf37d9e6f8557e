"""The options that change a model on its way to a file or into memory."""

import os
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, TypedDict, cast

from weightcast import _core
from weightcast.errors import UsageError
from weightcast.metadata import typed_text
from weightcast.model import Model, Source, native_model
from weightcast.options import (
    Globs,
    PathLike,
    Reaching,
    Reading,
    for_another_file,
    limit_of,
    only,
    run_of,
    tell,
)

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
    type: str | None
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


def native_adapter(source: Source, options: Reading) -> _core.Model:
    """Opens an adapter. In a folder that also holds a model, the adapter is picked."""
    if not isinstance(source, str | os.PathLike):
        return native_model(source, options)
    native = _core.open_lora(source, _core.OpenOptions(options), run_of(options))
    tell(native.notes, native.guesses)
    return native


def _native_lora(entry: Any, facts: LoraFacts, options: Reading) -> _core.Lora:
    if isinstance(entry, str):
        entry = _core.parse_lora(entry)
    source, *strengths = entry if isinstance(entry, tuple) else (entry,)
    if len(strengths) > 2 or not all(isinstance(each, Real | None) for each in strengths):
        raise UsageError(f"a LoRA takes one or two numbers as strengths, not {strengths}")
    strength, in_text, *_ = *strengths, None, None
    adapter = native_adapter(source, options)
    return _core.Lora(adapter, 1 if strength is None else strength, in_text, facts)


def lora_facts(options: LoraFacts, count: int) -> list[LoraFacts]:
    """What the options state about each of `count` adapters."""
    given = options.get("lora_alpha")
    alphas = given if isinstance(given, Sequence) else [given] * (count if given is None else 1)
    if len(alphas) != count:
        raise UsageError("lora_alpha needs one entry for each LoRA; None leaves one to its files")
    altered_base = options.get("altered_base", False)
    return [{"lora_alpha": alpha, "altered_base": altered_base} for alpha in alphas]


def native_loras(loras: Loras | None, facts: LoraFacts, options: Reading) -> list[_core.Lora]:
    entries = _each_lora(loras)
    return [
        _native_lora(entry, own, options)
        for entry, own in zip(entries, lora_facts(facts, len(entries)), strict=True)
    ]


def converting_of(options: Converting) -> _core.ConvertOptions:
    """Builds a conversion's options, and opens the adapters and the folder that they name."""
    plain = {
        "clamp": limit_of(options.get("clamp")),
        "shard_size": options.get("shard_size") or None,
        "set": {key: typed_text(value) for key, value in (options.get("set") or {}).items()},
    }
    native, others = _core.ConvertOptions({**options, **plain}), for_another_file(options)
    native.loras = native_loras(options.get("loras"), options, others)
    if like := options.get("like"):
        native.like = _core.fetch_like_folder(like, _core.HubOptions(others), run_of(others))
    return native


def transformed(native: _core.Model, options: Converting, for_paddle: bool = False) -> Model:
    result = _core.transform(native, converting_of(options), run_of(options))
    if for_paddle:
        result = result.for_paddle(_core.LinearOverrides(options), run_of(options))
    tell(result.notes[len(native.notes) :], result.guesses)
    return Model(result)


def merged(model: _core.Model, options: Mapping[str, Any]) -> _core.Model:
    """Merges the option `loras` into the model, and ignores the options for other changes."""
    merging: Converting = only(options, Reaching) | only(options, Merging)
    return transformed(model, merging).native if merging.get("loras") else model
