"""Tells which rows of a layer's input stand for padding, by the masks that the model was given."""

import inspect
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

# A module that takes one of these has a sequence of its own, as a decoder or a vision tower does.
_SEQUENCES = {"input_ids", "inputs_embeds", "pixel_values"}


@dataclass
class _Masks:
    own: Any = None
    encoder_states: Any = None
    of_encoder: Any = None


def _is_mask(mask: Any) -> bool:
    """Whether this is a [batch, token] mask of ones and zeros, and not one added to scores."""
    return torch.is_tensor(mask) and mask.ndim == 2 and bool(mask.any() and (mask >= 0).all())


class Padding:
    def __init__(self, model: nn.Module) -> None:
        self._stack = [_Masks()]
        signatures = {each: inspect.signature(each.forward) for each in model.modules()}
        self._signatures = {
            module: signature
            for module, signature in signatures.items()
            if module is model or _SEQUENCES & signature.parameters.keys()
        }

    def watch(self, hooks: ExitStack) -> None:
        for module in self._signatures:
            hooks.enter_context(module.register_forward_pre_hook(self._enter, with_kwargs=True))
            hooks.enter_context(module.register_forward_hook(self._leave, always_call=True))

    def real_rows(self, inputs: torch.Tensor) -> torch.Tensor:
        """A layer's input as a matrix, without the padding."""
        masks = self._stack[-1]
        mask = masks.of_encoder if inputs is masks.encoder_states else masks.own
        rows = inputs.reshape(-1, inputs.shape[-1])
        if mask is None or inputs.shape[:-1] not in (mask.shape, (mask.numel(),)):
            return rows
        return rows[mask.reshape(-1).to(rows.device, torch.bool)]

    def _enter(self, module: nn.Module, args: Any, kwargs: Mapping[str, Any]) -> None:
        names = self._signatures[module].parameters
        given = dict(zip(names, args, strict=False)) | dict(kwargs)
        own = given.get(
            "decoder_attention_mask" if "decoder_input_ids" in names else "attention_mask"
        )
        of_encoder = given.get("encoder_attention_mask")
        # Inner modules get a mask that was reshaped for attention, so the outer one is used.
        if own is not None and not _is_mask(own):
            own = self._stack[-1].own
        self._stack.append(
            _Masks(
                own,
                given.get("encoder_hidden_states"),
                of_encoder if _is_mask(of_encoder) else None,
            )
        )

    def _leave(self, *_: object) -> None:
        self._stack.pop()
