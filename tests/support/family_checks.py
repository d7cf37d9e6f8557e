"""What must hold for each family that diffusers has, checked on a small model of it."""

import copy
import dataclasses
import functools
from collections.abc import Callable

import diffusers
import torch

from support.adapters import layers_of
from support.command import convert, report
from support.libraries import assert_same, load, randn, save
from support.models import randomised, weights_of


@dataclasses.dataclass(eq=False)
class Specimen:
    """A small model of a family. What shapes cannot show must be as in the published models."""

    family: str
    kind: str  # The name of diffusers' class.
    config: dict
    run: Callable  # Takes the model, and returns one tensor for fixed inputs.
    diffusers_reads_it: bool = True  # Whether from_single_file works for this model.
    needs_like: bool = False  # Whether the model has a setting that weightcast will not assume.

    @functools.cached_property
    def model(self):
        return randomised(getattr(diffusers, self.kind)(**self.config))

    @torch.no_grad()
    def output(self, model=None):
        return self.run(self.model if model is None else model)

    def single_file(self):
        """Saves the model in `folder`, and converts it. The file lacks our metadata."""
        self.model.save_pretrained("folder")
        convert("folder", "ours.safetensors", "--layout", "original")
        return save(load("ours.safetensors"), "single.safetensors")


def families_in(path):
    return [part["family"] for part in report("inspect", path)["recognised"]]


def check_round_trip(specimen):
    """The weights come back bit for bit, with a config that computes the same."""
    single = specimen.single_file()
    assert families_in("folder") == families_in(single) == [specimen.family]
    like = ["--like", "folder"] if specimen.needs_like else []
    convert(single, "back/", "--layout", "diffusers", *like)
    stored = "diffusion_pytorch_model.safetensors"
    assert_same(load(f"back/{stored}"), load(f"folder/{stored}"))
    back = diffusers.AutoModel.from_pretrained("back")
    assert type(back) is type(specimen.model)
    torch.testing.assert_close(specimen.output(back), specimen.output(), atol=1e-4, rtol=1e-4)


def check_diffusers_reads_the_single_file(specimen):
    kind = type(specimen.model)
    theirs = kind.from_single_file(specimen.single_file(), config="folder", local_files_only=True)
    assert_same(weights_of(theirs), weights_of(specimen.model))


def random_lora(specimen, layers=None):
    """Factors for linear layers, by diffusers' names, and the model that has them merged."""
    merged, factors = copy.deepcopy(specimen.model), {}
    for seed, name in enumerate(layers or layers_of(merged, torch.nn.Linear)):
        weight = merged.get_submodule(name).weight.data
        down = randn(2, weight.shape[1], seed=2 * seed) / weight.shape[1] ** 0.5
        factors[name] = down, 0.1 * randn(weight.shape[0], 2, seed=2 * seed + 1)
        weight += factors[name][1] @ down
    return factors, merged


def save_lora(factors, path, key="transformer.{}.lora_{}.weight", letters="AB", dot="."):
    """`key` takes a layer's name, with `dot` for its dots, and one of `letters`."""
    tensors = {
        key.format(name.replace(".", dot), letter): factor
        for name, pair in factors.items()
        for letter, factor in zip(letters, pair, strict=True)
    }
    return save(tensors, path)
