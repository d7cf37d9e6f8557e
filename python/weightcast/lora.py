"""The command's `lora` verbs. Each returns the document that the command prints with --json."""

from typing import Unpack

from weightcast.converting import LoraFacts, Loras
from weightcast.model import Source
from weightcast.operations import run_verb
from weightcast.options import PathLike, Reading, Report


class Writing(Reading, LoraFacts, total=False):
    dialect: str | None
    target: str | None
    base: Source | None
    type: str | None
    allow_unmatched: bool
    force: bool


def convert(
    source: Source, out: PathLike | None = None, *, word: str = "", **options: Unpack[Writing]
) -> Report:
    """Writes a LoRA or an embedding in another dialect. `word` is an embedding's token."""
    return run_verb("lora convert", locals())


def combine(loras: Loras, out: PathLike, **options: Unpack[Writing]) -> Report:
    """Writes one LoRA that is the exact sum of several."""
    return run_verb("lora combine", locals())


def resize(
    source: Source,
    out: PathLike | None = None,
    *,
    rank: int | None = None,
    energy: float | None = None,
    **options: Unpack[Writing],
) -> Report:
    """Gives each module the least rank that keeps `energy`, and at most `rank`."""
    return run_verb("lora resize", locals())


def extract(
    original: Source,
    tuned: Source,
    out: PathLike,
    *,
    rank: int | None = None,
    energy: float | None = None,
    **options: Unpack[Writing],
) -> Report:
    """Writes the LoRA that takes `original` nearest to `tuned`."""
    return run_verb("lora extract", locals())
