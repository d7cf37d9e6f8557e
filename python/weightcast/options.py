"""The keyword arguments that many functions share. They have the command's names."""

import difflib
import json
import logging
import math
import os
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict, TypeVar

from weightcast import _core
from weightcast.errors import UsageError

PathLike = str | os.PathLike[str]
Globs = str | Iterable[str]
Report = dict[str, Any]
Native = TypeVar("Native")

log = logging.getLogger("weightcast")


class Running(TypedDict, total=False):
    threads: int | None
    progress: Callable[[str, int, int], object] | None
    """Called with the activity, the bytes done and their total. What it raises cancels the work."""
    family: PathLike | Iterable[PathLike]


class Reaching(Running, total=False):
    token: str | bool | None
    """As in huggingface_hub: True, the default, uses the stored token, and False uses none."""
    revision: str | None
    cache_dir: PathLike | None
    force_download: bool
    offline: bool


class Reading(Reaching, total=False):
    component: str | None
    variant: str | None
    root: str | None
    ema: bool
    raw: bool
    prediction: str | None
    paddle_layout: bool
    linear: Globs
    not_linear: Globs
    no_cache: bool


def check_names(options: Mapping[str, object], kind: type) -> None:
    """Refuses unknown options, since Python does not check keywords against a TypedDict."""
    known = list(kind.__annotations__)
    for name in options:
        if name not in known:
            hint = "".join(f"; try {each!r}" for each in difflib.get_close_matches(name, known, 1))
            raise TypeError(f"unexpected keyword argument {name!r}{hint}")


def only(options: Mapping[str, Any], kind: type) -> Any:
    return {name: value for name, value in options.items() if name in kind.__annotations__}


def without(options: Mapping[str, Any], *names: str) -> Any:
    return {name: value for name, value in options.items() if name not in names}


def for_another_file(options: Mapping[str, Any]) -> Reading:
    """The options that also apply to a second file: not the main one's revision or component."""
    others: Reading = without(only(options, Reaching), "revision")
    return others


def listed(items: Any) -> list[Any]:
    if items is None:
        return []
    return [items] if isinstance(items, str | os.PathLike) else list(items)


def filled(native: Native, options: Mapping[str, Any], *names: str) -> Native:
    for name in names:
        if options.get(name) is not None:
            try:
                setattr(native, name, options[name])
            except TypeError:
                raise TypeError(f"{name} cannot be {reprlib.repr(options[name])}") from None
    return native


def run_of(options: Running) -> _core.Run:
    threads = options.get("threads") or 0
    if not 0 <= threads <= 1024:
        raise UsageError(f"threads must be from 1 to 1024, not {threads}")
    return _core.Run(threads, log.warning, options.get("progress"), listed(options.get("family")))


def hub_of(options: Reaching) -> _core.HubOptions:
    native = filled(
        _core.HubOptions(), options, "revision", "cache_dir", "force_download", "offline"
    )
    token = options.get("token")
    native.no_stored_token = token is False
    return native if isinstance(token, bool) else filled(native, options, "token")


def overrides_of(options: Reading) -> _core.LinearOverrides:
    return _core.LinearOverrides(listed(options.get("linear")), listed(options.get("not_linear")))


def reading_of(options: Reading) -> _core.OpenOptions:
    names = ("component", "variant", "root", "ema", "raw", "paddle_layout", "no_cache")
    native = filled(_core.OpenOptions(), options, *names, "prediction")
    native.hub, native.overrides = hub_of(options), overrides_of(options)
    return native


def size_of(name: str, size: int | str) -> int:
    return _core.parse_size(name, str(size))


def limit_of(clamp: bool | float | None) -> float | None:
    return math.inf if clamp is True else clamp or None


def tell(notes: Iterable[str]) -> None:
    """Logs notes. One that says "if ..., pass ..." reports a guess, and so is a warning."""
    for note in notes:
        log.log(logging.WARNING if re.search(r"; if .+, pass ", note) else logging.INFO, "%s", note)


def report_of(document: str) -> Report:
    report: Report = json.loads(document)
    tell(report.get("notes", []))
    return report
