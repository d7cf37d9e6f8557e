"""The command's verbs. Each returns the document that the command prints with --json."""

import json
import os
from collections.abc import Mapping
from typing import Any, Unpack

from weightcast import _core
from weightcast.converting import Converting, Merging, request_of
from weightcast.model import Source
from weightcast.options import PathLike, Reading, Report, Running, check_names, run_of, without


def run_verb(verb: str, parameters: Mapping[str, Any]) -> Report:
    """Runs a verb on a function's `locals()`, whose names are the keys of the verb's request."""
    check_names(parameters["options"], Running, _core.verb_keys(verb))
    keywords = without(parameters, "options") | parameters["options"]
    if isinstance(out := keywords.get("out"), os.PathLike):
        keywords["out"] = _output_path(os.fspath(out))
    report: Report = json.loads(_core.run_verb(verb, request_of(keywords), run_of(keywords)))
    return report


def _output_path(path: str) -> str:
    """A Path cannot end in a slash, so one without an extension means a folder."""
    if "{type}" in os.path.basename(path):
        return path
    return os.path.join(path, "") if os.path.isdir(path) or not os.path.splitext(path)[1] else path


def convert(
    source: Source, out: PathLike, *, dry_run: bool = False, **options: Unpack[Converting]
) -> Report:
    """Converts, quantizes and merges in one streaming pass. `out`'s extension picks the format."""
    return run_verb("convert", locals())


def inspect(
    source: Source,
    *,
    prefix: str = "",
    hash: bool = False,
    stats: bool = False,
    **options: Unpack[Reading],
) -> Report:
    """Describes a model. Weights are read only for hashes and statistics."""
    return run_verb("inspect", locals())


class Comparing(Reading, Merging, total=False):
    pass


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
    return run_verb("diff", locals())


def verify(source: PathLike, *, target: str | None = None, **options: Unpack[Reading]) -> Report:
    """Reads every byte; "ok" is the verdict, and "findings" are the reasons."""
    return run_verb("verify", locals())
