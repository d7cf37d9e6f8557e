"""Opens model weights in any format safely, and converts, quantizes and loads them.

weights = weightcast.load("model.gguf", framework="torch")
weightcast.convert("model.safetensors", "model.gguf", type="q4_k_m")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from weightcast import _core, lora
from weightcast.errors import (
    Error,
    FormatError,
    HubError,
    IoError,
    UnsupportedError,
    UsageError,
    WeightError,
)
from weightcast.hub import card, pull, push
from weightcast.loading import load, save
from weightcast.model import Model, Tally, Tensor, open
from weightcast.operations import convert, diff, inspect, verify
from weightcast.pipeline import Picture, Pipeline
from weightcast.session import Session

if TYPE_CHECKING:
    # Not in __all__, as "import *" would then need torch.
    from weightcast import torch as torch
    from weightcast.torch import calibrate as calibrate
    from weightcast.torch import load_model as load_model

__version__ = _core.version
__all__ = [
    "Error",
    "FormatError",
    "HubError",
    "IoError",
    "Model",
    "Picture",
    "Pipeline",
    "Session",
    "Tally",
    "Tensor",
    "UnsupportedError",
    "UsageError",
    "WeightError",
    "card",
    "convert",
    "diff",
    "inspect",
    "load",
    "lora",
    "open",
    "pull",
    "push",
    "save",
    "verify",
]


def _import_on_use(name: str) -> Any:
    """Imports torch on first use, so that the rest of the package works without it."""
    if name not in ("torch", "calibrate", "load_model"):
        raise AttributeError(f"module 'weightcast' has no attribute {name!r}")
    module = import_module("weightcast.torch")
    return module if name == "torch" else getattr(module, name)


# Hidden from type checkers, which would accept any name in a module with __getattr__.
if not TYPE_CHECKING:
    __getattr__ = _import_on_use
