"""Weights into live PyTorch modules, and into models of diffusers and transformers."""

from weightcast.torch.calibration import ImportanceMatrix, calibrate
from weightcast.torch.clamping import clamp_activations
from weightcast.torch.modules import Loaded, load_into
from weightcast.torch.packed import PackedTensor
from weightcast.torch.pretrained import load_model

__all__ = [
    "ImportanceMatrix",
    "Loaded",
    "PackedTensor",
    "calibrate",
    "clamp_activations",
    "load_into",
    "load_model",
]
