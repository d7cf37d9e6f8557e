"""Keeps activations finite in float16."""

from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle


def clamp_activations(module: nn.Module, limit: float = 32768) -> list[RemovableHandle]:
    """Keeps what each layer and block returns in float16 within ±`limit`, so that it is finite.

    Models trained in bfloat16, such as Flux and T5, overflow there. Removing the handles undoes it.
    """

    def clamped(output: Any) -> Any:
        if type(output) in (tuple, list):
            return type(output)(map(clamped, output))
        is_half = isinstance(output, torch.Tensor) and output.dtype == torch.float16
        return output.clamp(-limit, limit) if is_half else output

    layers = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
    chosen: set[nn.Module] = {each for each in module.modules() if isinstance(each, layers)}
    for each in module.modules():
        chosen.update(each if isinstance(each, nn.ModuleList) else ())
    return [each.register_forward_hook(lambda _m, _in, out: clamped(out)) for each in chosen]
