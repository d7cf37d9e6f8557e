"""Flux 2's autoencoder decodes in ComfyUI as it does in diffusers."""

import diffusers
import torch

from support import comfyui
from support.command import convert
from support.libraries import load, randn, relative_error
from support.models import randomised


@torch.no_grad()
def test_the_statistics_of_the_latents_are_applied():
    model = randomised(diffusers.AutoencoderKLFlux2())
    mean, variance = model.bn.running_mean.normal_(), model.bn.running_var.uniform_(1, 2)
    model.save_pretrained("folder")
    convert("folder", "vae.safetensors", "--for", "comfyui")
    theirs = comfyui.comfy().sd.VAE(load("vae.safetensors")).first_stage_model

    latents = randn(1, 128, 2, 2)
    deviation = (variance + model.config.batch_norm_eps).sqrt()
    restored = latents * deviation[:, None, None] + mean[:, None, None]
    expected = model.decode(torch.nn.functional.pixel_shuffle(restored, 2))[0]
    assert relative_error(theirs.decode(latents), expected) < 1e-4
