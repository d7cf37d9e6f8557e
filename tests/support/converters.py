"""diffusers' own converters from the original names, as judges of ours."""

import types

from diffusers.loaders import single_file_utils as diffusers_converters

DENOISER = "model.diffusion_model."


def under(prefix, tensors):
    return {
        name.removeprefix(prefix): each for name, each in tensors.items() if name.startswith(prefix)
    }


def with_constant(function, old, new):
    code = function.__code__
    assert old in code.co_consts
    constants = tuple(new if each == old else each for each in code.co_consts)
    return types.FunctionType(
        code.replace(co_consts=constants), function.__globals__, argdefs=function.__defaults__
    )


def from_original(model, tensors):
    """The state dict that diffusers makes for `model` of tensors without a prefix."""
    kind, config, theirs = type(model).__name__, model.config, diffusers_converters
    tensors = dict(tensors)
    if kind == "UNet2DConditionModel":
        prefixed = {DENOISER + name: each for name, each in tensors.items()}
        return theirs.convert_ldm_unet_checkpoint(prefixed, config)
    if kind == "AutoencoderKL":
        return theirs.convert_ldm_vae_checkpoint(tensors, config)
    if kind.startswith("CLIP"):
        return theirs.convert_open_clip_checkpoint(model, tensors, prefix="")
    if kind.startswith("Flux"):
        # It has the width of the real model written in.
        convert = theirs.convert_flux_transformer_checkpoint_to_diffusers
        return with_constant(convert, 3072, model.inner_dim)(tensors)
    return {
        "SD3Transformer2DModel": theirs.convert_sd3_transformer_checkpoint_to_diffusers,
        "WanTransformer3DModel": theirs.convert_wan_transformer_to_diffusers,
        "WanVACETransformer3DModel": theirs.convert_wan_transformer_to_diffusers,
        "AutoencoderKLWan": theirs.convert_wan_vae_to_diffusers,
    }[kind](tensors)
