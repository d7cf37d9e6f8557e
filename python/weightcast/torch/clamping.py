"""Keeps activations finite in float16."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


@dataclass
class _Clamp:
    limit: float

    def __call__(self, _module: nn.Module, *values: Any) -> Any:
        """Clamps the last argument: a pre-hook's inputs, or a forward hook's output."""
        return self._applied(values[-1])

    def _applied(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(self._applied, value))
        is_half = isinstance(value, torch.Tensor) and value.dtype == torch.float16
        return value.clamp(-self.limit, self.limit) if is_half else value


def clamp_activations(module: nn.Module, limit: float = 32768) -> list[RemovableHandle]:
    """Keeps what layers and norms take, and layers and blocks return, within ±`limit`.

    Models trained in bfloat16, such as Flux and T5, overflow in float16, and no other type is
    touched. Removing the handles undoes it.
    """
    parts = list(module.modules())
    layers = [
        each for each in parts if isinstance(each, _LAYERS) or type(each).__name__ == "Conv1D"
    ]
    norms = [each for each in parts if "Norm" in type(each).__name__]
    blocks = [block for each in parts if isinstance(each, nn.ModuleList) for block in each]
    clamp = _Clamp(limit)
    # A gate's product or a residual sum can overflow between modules, so inputs are clamped too.
    before = [each.register_forward_pre_hook(clamp) for each in {*layers, *norms}]
    return before + [each.register_forward_hook(clamp) for each in {*layers, *blocks}]
