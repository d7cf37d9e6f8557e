"""A small model of diffusers, and how to run the same model in ComfyUI."""

import dataclasses
import functools
from collections.abc import Callable
from unittest.mock import patch

import torch

from support import comfyui
from support.family_checks import Specimen


@dataclasses.dataclass(eq=False)
class Twin:
    original: Specimen
    comfyui_class: str
    run: Callable  # Takes ComfyUI's denoiser, and returns what the specimen's `run` does.
    # Changes to diffusers' config, for the sizes that ComfyUI's class cannot vary.
    config: dict = dataclasses.field(default_factory=dict)
    # ComfyUI writes some sizes of the published models in when it detects one. These replace them.
    sizes: dict = dataclasses.field(default_factory=dict)
    # Whether a LoRA in diffusers' names shows its family only at the published width.
    lora_needs_base: bool = False

    @functools.cached_property
    def specimen(self):
        return dataclasses.replace(self.original, config=self.original.config | self.config)

    def load(self, path):
        detection = comfyui.comfy().model_detection
        detect = detection.detect_unet_config

        def detect_small(*arguments, **options):
            return detect(*arguments, **options) | self.sizes

        with patch.object(detection, "detect_unet_config", detect_small):
            patcher = comfyui.load_denoiser(path)
        assert type(patcher.model.model_config).__name__ == self.comfyui_class
        return patcher

    @torch.no_grad()
    def output(self, path, lora=None):
        patcher = self.load(path)
        if lora is not None:
            patcher.add_patches(comfyui.lora_patches(patcher, lora))
        comfyui.comfy().model_management.load_models_gpu([patcher])
        return torch.Tensor(self.run(patcher.model.diffusion_model)).float()
