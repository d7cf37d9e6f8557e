"""The command's verbs. Each returns the document that the command prints with --json."""

import os
from typing import TypedDict, Unpack

from weightcast import _core
from weightcast.converting import Converting, Merging, converting_of, merged
from weightcast.errors import UsageError
from weightcast.model import Source, native_model
from weightcast.options import (
    Globs,
    PathLike,
    Reading,
    Report,
    check_names,
    for_another_file,
    listed,
    only,
    report_of,
    run_of,
    tell,
    without,
)


def output_path(out: PathLike) -> str:
    """A Path cannot end in a slash, so one without an extension means a folder."""
    text = os.fspath(out)
    is_folder = not isinstance(out, str) and (os.path.isdir(text) or not os.path.splitext(text)[1])
    return os.path.join(text, "") if is_folder else text


class _OfTheCheckpoint(TypedDict):
    ema: bool
    no_cache: bool
    prediction: str | None
    linear: Globs
    not_linear: Globs


def refilled(graphs: _core.Model, options: Converting, variant: str | None = None) -> _core.Model:
    """Fills the graphs from the option `weights`, apart from the tensors that `exclude` names."""
    if not_folded := listed(options.get("not_folded")):
        graphs = _core.with_not_folded(graphs, not_folded)
    weights, exported = options.get("weights"), options.get("exported_from")
    if weights is None:
        if exported is not None:
            raise UsageError("exported_from goes with weights")
        return graphs
    others = for_another_file(options)
    reading: Reading = others | only(options, _OfTheCheckpoint)
    reading["variant"] = variant
    return _core.with_weights(
        graphs,
        native_model(weights, reading),
        listed(options.get("exclude")),
        run_of(options),
        None if exported is None else native_model(exported, others),
    )


def convert(
    source: Source, out: PathLike, *, dry_run: bool = False, **options: Unpack[Converting]
) -> Report:
    """Converts, quantizes and merges in one streaming pass. `out`'s extension picks the format."""
    check_names(options, Converting)
    has_weights = options.get("weights") is not None
    converting = converting_of(without(options, "exclude") if has_weights else options)
    path, run = output_path(out), run_of(options)
    graph_format = _core.graph_format_asked(path, converting)
    # A folder can hold a checkpoint beside its exports, and then the output tells which is meant.
    if isinstance(source, str | os.PathLike) and (
        has_weights or (graph_format and not os.path.isfile(source))
    ):
        model = _core.open_graphs(source, graph_format, _core.OpenOptions(options), run)
    else:
        model = native_model(source, options)
    return report_of(_core.convert(refilled(model, options), path, converting, dry_run, run))


def inspect(
    source: Source,
    *,
    prefix: str = "",
    hash: bool = False,
    stats: bool = False,
    **options: Unpack[Reading],
) -> Report:
    """Describes a model. Weights are read only for hashes and statistics."""
    check_names(options, Reading)
    model = native_model(source, options)
    return report_of(_core.inspect(model, prefix, hash, stats, run_of(options)))


class Comparing(Reading, Merging, total=False):
    pass


def _counterpart(source: Source, options: Reading) -> _core.Model:
    if isinstance(source, str | os.PathLike):
        native = _core.open_counterpart(source, _core.OpenOptions(options), run_of(options))
        tell(native.notes, native.guesses)
        return native
    try:
        return native_model(source, without(options, "variant", "root", "ema", "paddle_layout"))
    except UsageError:
        return native_model(source, for_another_file(options))


def diff(
    a: Source,
    b: Source,
    *,
    tolerance: float = 0,
    html: PathLike | None = None,
    force: bool = False,
    **options: Unpack[Comparing],
) -> Report:
    """Compares values by name; "matches" is the verdict. `html` gets a page of plots.

    Options that pick part of a model apply to `a`, and to `b` if it has such a part. `loras` are
    merged into `a` first.
    """
    check_names(options, Comparing)
    first, second = native_model(a, options), _counterpart(b, options)
    first = merged(first, options)
    return report_of(_core.diff(first, second, tolerance, html or "", force, run_of(options)))


def verify(source: PathLike, *, target: str | None = None, **options: Unpack[Reading]) -> Report:
    """Reads every byte; "ok" is the verdict, and "findings" are the reasons."""
    check_names(options, Reading)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"verify checks files, so it takes a path and not {type(source).__name__}")
    return report_of(
        _core.verify(source, target or "", _core.OpenOptions(options), run_of(options))
    )
