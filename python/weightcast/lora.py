"""The command's `lora` verbs. Each returns the document that the command prints with --json."""

from typing import Unpack

from weightcast import _core
from weightcast.converting import LoraFacts, Loras, lora_facts, native_adapter, native_loras
from weightcast.errors import UsageError
from weightcast.model import Source, native_model
from weightcast.operations import output_path
from weightcast.options import (
    PathLike,
    Reading,
    Report,
    check_names,
    for_another_file,
    report_of,
    run_of,
    without,
)


class Writing(Reading, LoraFacts, total=False):
    dialect: str | None
    base: Source | None
    type: str | None
    allow_unmatched: bool
    force: bool


def _writing_of(options: Writing, **of_the_input: object) -> _core.LoraOptions:
    check_names(options, Writing)
    of_the_output = without(options, "component", *LoraFacts.__annotations__)
    native = _core.LoraOptions(of_the_output | of_the_input)
    if (base := options.get("base")) is not None:
        native.base = native_model(base, for_another_file(options))
    return native


def _writing_one(options: Writing, **of_the_input: object) -> _core.LoraOptions:
    (facts,) = lora_facts(options, 1)
    return _writing_of(options, **facts, **of_the_input)


def _output(out: PathLike | None) -> str:
    return "" if out is None else output_path(out)


def _limit_of(rank: int | None, energy: float | None) -> _core.RankLimit:
    if rank is not None and rank < 1:
        raise UsageError(f"rank must be at least 1, not {rank}")
    return _core.RankLimit({"rank": rank, "energy": energy})


def convert(
    source: Source, out: PathLike | None = None, *, word: str = "", **options: Unpack[Writing]
) -> Report:
    """Writes a LoRA or an embedding in another dialect. `word` is an embedding's token."""
    component = options.pop("component", None)
    writing = _writing_one(options, word=word, component=component)
    model = native_adapter(source, options)
    return report_of(_core.convert_lora(model, _output(out), writing, run_of(options)))


def combine(loras: Loras, out: PathLike, **options: Unpack[Writing]) -> Report:
    """Writes one LoRA that is the exact sum of several."""
    writing, opened = _writing_of(options), native_loras(loras, options, options)
    return report_of(_core.combine_loras(opened, _output(out), writing, run_of(options)))


def resize(
    source: Source,
    out: PathLike | None = None,
    *,
    rank: int | None = None,
    energy: float | None = None,
    **options: Unpack[Writing],
) -> Report:
    """Gives each module the least rank that keeps `energy`, and at most `rank`."""
    writing, limit = _writing_one(options), _limit_of(rank, energy)
    model = native_adapter(source, options)
    return report_of(_core.resize_lora(model, _output(out), limit, writing, run_of(options)))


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
    writing, limit = _writing_of(options), _limit_of(rank, energy)
    models = native_model(original, options), native_model(tuned, options)
    return report_of(_core.extract_lora(*models, _output(out), limit, writing, run_of(options)))
