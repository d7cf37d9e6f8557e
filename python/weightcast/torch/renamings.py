"""The names that diffusers and transformers change between their files and their modules."""

import re
import sys
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from torch import nn

from weightcast.model import Tensor

# diffusers' attention blocks, as Stable Diffusion 1's VAEs still have them.
_OLD_ATTENTION = {"query": "to_q", "key": "to_k", "value": "to_v", "proj_attn": "to_out.0"}
_OLD_NAME = re.compile(rf"(?<=\.)({'|'.join(_OLD_ATTENTION)})(?=\.(weight|bias)$)")


def _transforms_of(module: nn.Module) -> list[Any]:
    """transformers' conversions of the module's weights on loading; none before its version 5."""
    transformers = sys.modules.get("transformers")
    if transformers is None or not isinstance(module, transformers.PreTrainedModel):
        return []
    try:
        from transformers.conversion_mapping import get_model_conversion_mapping
    except ImportError:
        return []
    return list(get_model_conversion_mapping(module))


def _renamed(names: Iterable[str], transforms: list[Any]) -> dict[str, str]:
    """Maps each name to its new one. A weight that is cut, joined or transposed keeps its own."""
    if not transforms:
        return {name: name for name in names}
    from transformers.core_model_loading import WeightRenaming, rename_source_key

    renamings = [each for each in transforms if isinstance(each, WeightRenaming)]
    converters = [each for each in transforms if not isinstance(each, WeightRenaming)]
    found = {name: rename_source_key(name, renamings, converters) for name in names}
    return {name: name if converter else new for name, (new, converter) in found.items()}


def as_named_in(
    module: nn.Module, own: Collection[str], saved: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """A file's tensors under the module's `own` names, where it has others for them."""
    strays, unfilled = set(saved).difference(own), set(own).difference(saved)
    changed = {}
    for name, renamed in _renamed(strays, _transforms_of(module)).items():
        modern = _OLD_NAME.sub(lambda old: _OLD_ATTENTION[old[0]], name)
        if new := next((each for each in (renamed, modern) if each in unfilled), None):
            changed[name] = new
    return {changed.get(name, name): tensor for name, tensor in saved.items()}


def saved_names(module: nn.Module, own: Iterable[str]) -> dict[str, str]:
    """Maps the module's names to those that its files use, where the two differ."""
    transforms = _transforms_of(module)
    saved = _renamed(own, [each.reverse_transform() for each in reversed(transforms)])
    back = _renamed(saved.values(), transforms)
    return {name: new for name, new in saved.items() if new != name and back[new] == name}
