"""Adapters made by PEFT and LyCORIS themselves, and by the formulas where those cannot."""

import copy

import peft
import torch

from support.command import convert
from support.libraries import load, randn, relative_error, save
from support.models import weights_of


def trained(adapted, marks, seed=0):
    """A fresh adapter changes nothing, and so would prove nothing."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, parameter in adapted.named_parameters():
            noise = torch.randn(parameter.shape, generator=generator)
            if any(mark in name for mark in ("magnitude", "dora_scale", "modules_to_save")):
                parameter.mul_(1 + 0.2 * noise)
            elif any(mark in name for mark in marks):
                parameter.copy_(0.15 * noise)
    return adapted.eval()


def with_peft(model, config, seed=0):
    adapted = peft.get_peft_model(copy.deepcopy(model), config)
    return trained(adapted, ("lora_", "hada_", "lokr_"), seed)


def merged_by_peft(adapted):
    return weights_of(copy.deepcopy(adapted).merge_and_unload())


def layers_of(model, kinds=(torch.nn.Linear, torch.nn.Conv2d)):
    return [name for name, module in model.named_modules() if isinstance(module, kinds)]


def mixed_config(model, **changes):
    """Every layer, with three ranks and three alphas among them."""
    names = layers_of(model)
    config = {
        "r": 4,
        "lora_alpha": 6,
        "target_modules": names,
        "rank_pattern": {f"^{name}": 2 + i % 2 for i, name in enumerate(names[::3])},
        "alpha_pattern": {f"^{name}": 1 + 2 * (i % 2) for i, name in enumerate(names[::5])},
    }
    return peft.LoraConfig(**config | changes)


def pair(stem, rows, columns, rank=4, alpha=None, seed=0, size=0.1):
    """kohya's tensors for a layer, and what they add to its weight."""
    down, up = size * randn(rank, columns, seed=seed), size * randn(rows, rank, seed=seed + 1)
    tensors = {f"{stem}.lora_down.weight": down, f"{stem}.lora_up.weight": up}
    if alpha is not None:
        tensors[f"{stem}.alpha"] = torch.tensor(alpha)
    return tensors, (alpha or rank) / rank * up @ down


def merged(base, *loras, options=()):
    """`base` is a path or tensors."""
    if isinstance(base, dict):
        base = save({name: each.contiguous() for name, each in base.items()}, "base.safetensors")
    arguments = [word for lora in loras for word in ("--lora", lora)]
    convert(base, "merged.safetensors", *arguments, *options)
    return {name: each.clone() for name, each in load("merged.safetensors").items()}


def assert_same_change(actual, expected, base, tolerance=2e-5):
    """Judged by the change, beside which the base would hide any error."""
    assert sorted(actual) == sorted(expected)
    changed = [name for name in expected if not torch.equal(expected[name], base[name])]
    assert changed
    for name, weight in expected.items():
        if name in changed:
            error = relative_error(actual[name] - base[name], weight - base[name])
            assert error < tolerance, name
        else:
            assert torch.equal(actual[name], weight), name
