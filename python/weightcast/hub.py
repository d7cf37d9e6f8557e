"""Whole files to and from the Hugging Face Hub.

The library picks its options from each function's parameters by name, through `locals()`.
"""

from typing import Literal, Unpack

from weightcast import _core
from weightcast.options import (
    Globs,
    PathLike,
    Reaching,
    Report,
    Running,
    check_names,
    report_of,
    run_of,
)


def pull(
    repository: str,
    *,
    to: PathLike | None = None,
    include: Globs = (),
    exclude: Globs = (),
    model_only: bool = False,
    component: str | None = None,
    variant: str | None = None,
    **options: Unpack[Reaching],
) -> Report:
    """Downloads into the cache that huggingface_hub shares, or to a folder; "path" says where."""
    check_names(options, Reaching)
    native = _core.PullOptions({**locals(), **options})
    return report_of(_core.pull(repository, native, run_of(options)))


def push(
    path: PathLike,
    repository: str,
    *,
    message: str | None = None,
    private: bool = False,
    include: Globs = (),
    exclude: Globs = (),
    no_card: bool = False,
    base_model: str = "",
    prompt: str = "",
    license: str = "",
    dry_run: bool = False,
    rivals: Literal["delete", "keep"] | None = None,
    not_secret: Globs = (),
    **options: Unpack[Reaching],
) -> Report:
    """Uploads a file or a folder in one commit, with a model card."""
    check_names(options, Reaching)
    keywords = {**locals(), **options}
    native = _core.PushOptions(keywords)
    native.card = None if no_card else _core.CardOptions(keywords)
    return report_of(_core.push(path, repository, native, run_of(options)))


def card(
    path: PathLike,
    *,
    base_model: str = "",
    prompt: str = "",
    license: str = "",
    dry_run: bool = False,
    **options: Unpack[Running],
) -> Report:
    """Writes the README.md for a model."""
    check_names(options, Running)
    facts = _core.CardOptions(locals())
    return report_of(_core.card(path, facts, dry_run, run_of(options)))
