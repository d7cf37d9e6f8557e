"""The keyword arguments that many functions share. They have the command's names."""

import difflib
import logging
import math
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict

from weightcast import _core
from weightcast.errors import UsageError

PathLike = str | os.PathLike[str]
Globs = str | Iterable[str]
Report = dict[str, Any]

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
    qkv: str | None
    paddle_layout: bool
    linear: Globs
    not_linear: Globs
    no_cache: bool


def check_names(options: Mapping[str, object], kind: type, keys: Iterable[str] = ()) -> None:
    """Refuses what is neither in the TypedDict nor in `keys`, since Python checks no keywords."""
    known = [*kind.__annotations__, *keys]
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


def run_of(options: Running) -> _core.Run:
    threads = options.get("threads") or 0
    if not 0 <= threads <= 1024:
        raise UsageError(f"threads must be from 1 to 1024, not {threads}")
    return _core.Run(threads, listed(options.get("family")), log, options.get("progress"))


def limit_of(clamp: bool | float | None) -> float | None:
    return math.inf if clamp is True else clamp or None
