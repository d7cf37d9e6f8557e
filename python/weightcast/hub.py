"""Whole files to and from the Hugging Face Hub."""

from typing import Literal, Unpack

from weightcast.operations import run_verb
from weightcast.options import Globs, PathLike, Reaching, Report, Running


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
    return run_verb("pull", locals())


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
    return run_verb("push", locals())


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
    return run_verb("card", locals())
