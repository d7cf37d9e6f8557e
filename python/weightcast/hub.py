"""Whole files to and from the Hugging Face Hub."""

from typing import Literal, Unpack

from weightcast import _core
from weightcast.options import (
    Globs,
    PathLike,
    Reaching,
    Report,
    Running,
    check_names,
    filled,
    hub_of,
    listed,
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
    given = {"to": to, "model_only": model_only, "component": component, "variant": variant}
    native = filled(_core.PullOptions(), given, *given)
    native.include, native.exclude, native.hub = listed(include), listed(exclude), hub_of(options)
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
    given = {"message": message, "private": private, "dry_run": dry_run, "rivals": rivals}
    native = filled(_core.PushOptions(), given, *given)
    native.include, native.exclude, native.hub = listed(include), listed(exclude), hub_of(options)
    native.not_secret = listed(not_secret)
    native.card = None if no_card else _core.CardOptions(base_model, prompt, license)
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
    facts = _core.CardOptions(base_model, prompt, license)
    return report_of(_core.card(path, facts, dry_run, run_of(options)))
