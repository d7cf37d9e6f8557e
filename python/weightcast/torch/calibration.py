"""Records how much each input of each Linear layer matters, for `convert(imatrix=...)`."""

import itertools
import operator
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import nn

from weightcast.errors import UsageError, WeightError
from weightcast.loading import save
from weightcast.options import PathLike, Reaching, only, without
from weightcast.torch.padding import Padding
from weightcast.torch.renamings import saved_names
from weightcast.torch.samples import Sampler


@dataclass
class ImportanceMatrix:
    """By the name of a weight: its squared inputs summed over all tokens, and their number."""

    sums: dict[str, torch.Tensor] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    samples: int = 0
    origin: str = "samples"
    saved_names: dict[str, str] = field(default_factory=dict)
    """The name in the module's files of each weight that is called something else there."""

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Writes llama.cpp's GGUF format, under both the module's names and those in its files."""
        tensors = {}
        for name, total in self.sums.items():
            for each in (name, self.saved_names.get(name, name)):
                tensors[f"{each}.in_sum2"] = total.float()[None]
                tensors[f"{each}.counts"] = torch.tensor([[float(self.counts[name])]])
        metadata = {
            "general.type": "imatrix",
            "imatrix.datasets": [self.origin],
            "imatrix.chunk_count": self.samples,
            "imatrix.chunk_size": max(self.counts.values()) // self.samples,
        }
        save(tensors, path, metadata=metadata, format="gguf", layout="keep", force=force)

    def _add(self, name: str, rows: torch.Tensor) -> None:
        total = rows.detach().float().square().sum(0).cpu().double()
        if not total.isfinite().all():
            raise WeightError(f"the inputs of {name} are not finite; calibrate in a wider type")
        self.sums[name] = self.sums.get(name, 0) + total
        self.counts[name] = self.counts.get(name, 0) + len(rows)


def _watched(model: Any, component: str | None) -> nn.Module:
    if isinstance(model, nn.Module):
        return model.get_submodule(component or "")
    for name in [component] if component else ["transformer", "unet"]:
        if isinstance(part := getattr(model, name, None), nn.Module):
            return part
    raise UsageError(f"{type(model).__name__} is no module, and has no {component or 'denoiser'}")


def _call(model: Any, device: torch.device, sample: Any, **options: Any) -> None:
    def placed(value: Any) -> Any:
        return value.to(device) if isinstance(value, torch.Tensor) else value

    if isinstance(sample, Mapping):
        model(**{key: placed(value) for key, value in sample.items()}, **options)
    else:
        model(*map(placed, sample if isinstance(sample, tuple | list) else [sample]), **options)


def calibrate(
    module: Any,
    samples: str | PathLike | Iterable[Any],
    out: PathLike | None = None,
    *,
    processor: Any = None,
    count: int | None = None,
    length: int = 512,
    component: str | None = None,
    location: PathLike | None = None,
    forward: Callable[[Any], object] | None = None,
    force: bool = False,
    **options: Any,
) -> ImportanceMatrix:
    """Runs a module, or a diffusers pipeline, on samples, and writes the result to `out` if given.

    `samples` is an iterable, a text file, or the name of a public set, which `location` can point
    at a local copy of. A dict is passed as keywords and a tuple as arguments. Text, pictures and
    sound go through `processor`, a tokenizer or a processor of transformers, and a pipeline takes
    text as its prompt. `forward` replaces the call, and other keywords are added to it, apart from
    `progress`, which counts samples, and `token` and its like, which go to the Hub.

    `count` limits the samples, by default to 128 of a file or a set, and `length` the tokens of
    each. Of a pipeline, the denoiser is recorded unless `component` names another part. Tokens
    that an attention mask marks as padding do not count.
    """
    if out is not None and not force and os.path.lexists(out):
        raise UsageError(f"{os.fspath(out)} exists; pass force=True to replace it")
    if count is not None and count < 1:
        raise UsageError(f"count must be at least 1, not {count}")
    hub = without(only(options, Reaching), "threads", "family")
    options, progress = without(options, *hub), hub.get("progress")
    watched = _watched(module, component)
    device = next(watched.parameters()).device
    sampler = Sampler(module, processor, length, location, hub)
    matrix = ImportanceMatrix()
    if not isinstance(samples, Iterable) or isinstance(samples, str):
        matrix.origin, count = sampler.title_of(samples), count or 128
        inputs = sampler.named(samples, count)
    else:
        inputs = iter(samples) if forward else map(sampler.prepared, samples)
    total = count or operator.length_hint(samples)

    padding = Padding(watched)
    modes = {layer: layer.training for layer in watched.modules()}
    watched.eval()
    try:
        for sample in itertools.islice(inputs, count):
            # The hooks are set only around the call, since making a sample may itself run the
            # model.
            with torch.no_grad(), _recording(watched, padding, matrix):
                (forward or partial(_call, module, device, **options))(sample)
            matrix.samples += 1
            if progress is not None:
                progress("calibrating", matrix.samples, max(total, matrix.samples))
    finally:
        for layer, was_training in modes.items():
            layer.training = was_training
    if not matrix.sums:
        raise UsageError("no Linear layer was run" if matrix.samples else "there are no samples")
    matrix.saved_names = saved_names(watched, matrix.sums)
    if out is not None:
        matrix.save(out, force=force)
    return matrix


def _recording(module: nn.Module, padding: Padding, matrix: ImportanceMatrix) -> ExitStack:
    def record(name: str, _layer: nn.Module, args: Any, kwargs: Any) -> None:
        matrix._add(name, padding.real_rows(args[0] if args else next(iter(kwargs.values()))))

    hooks = ExitStack()
    padding.watch(hooks)
    for name, layer in module.named_modules():
        if isinstance(layer, nn.Linear) or type(layer).__name__ == "Conv1D":
            hook = partial(record, f"{name}.weight".lstrip("."))
            hooks.enter_context(layer.register_forward_pre_hook(hook, with_kwargs=True))
    return hooks
