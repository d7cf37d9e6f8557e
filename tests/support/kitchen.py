"""Encodes and decodes layers with comfy-kitchen, and with diffusers for Black Forest Labs' kinds.

A layer is a dict of its stored tensors, by their names after the layer's own.
"""

import json

import torch
from comfy_kitchen.tensor import QuantizedTensor, get_layout_class
from diffusers.quantizers.bfl import utils as bfl

E4M3 = torch.float8_e4m3fn
LAYOUTS = {
    "float8_e4m3fn": "TensorCoreFP8Layout",
    "int8_tensorwise": "TensorWiseINT8Layout",
    "convrot_w4a4": "TensorCoreConvRotW4A4Layout",
    "nvfp4": "TensorCoreNVFP4Layout",
    "mxfp8": "TensorCoreMXFP8Layout",
} | dict.fromkeys(("w3a8_int8", "asym_w4a8_int8", "w5a8_int8", "w6a8_int8"), "AsymW4A8Int8Layout")
SETTINGS = ("convrot", "convrot_groupsize", "group_size")


def settings_of(layer):
    return json.loads(bytes(layer["comfy_quant"].tolist()))


def encode(weight, name, **options):
    layer = QuantizedTensor.from_float(weight, LAYOUTS[name], **options).state_dict("weight")
    settings = {"format": name} | {key: options[key] for key in SETTINGS if key in options}
    layer["comfy_quant"] = torch.tensor(list(json.dumps(settings).encode()), dtype=torch.uint8)
    return layer


def encode_fp8r(weight):
    return dict(zip(("weight", "weight_scale"), bfl.quantize_fp8r(weight), strict=True))


def encode_bfl_nvfp4(weight):
    names = ("weight", "weight_scale", "weight_scale_2")
    return dict(zip(names, bfl.quantize_nvfp4(weight), strict=True)) | {
        "input_scale": torch.ones(())
    }


def decode(layer, shape):
    """Takes each part as ComfyUI's loader does."""
    codes, scale = layer["weight"], layer.get("weight_scale")
    if "comfy_quant" not in layer:
        if "weight_scale_2" in layer:
            return bfl.dequantize_nvfp4(codes, scale, layer["weight_scale_2"])
        return bfl.dequantize_fp8r(codes, scale)
    settings = settings_of(layer)
    name = settings["format"]
    fields = {key: settings[key] for key in SETTINGS if key in settings} | {"scale": scale}
    if name == "nvfp4":
        fields |= {"scale": layer["weight_scale_2"], "block_scale": scale.view(E4M3)}
    elif name == "mxfp8":
        fields["scale"] = scale.view(torch.float8_e8m0fnu)
    elif "weight_s_rel" in layer:
        groups = layer["weight_s_rel"]
        fields |= {
            "scale": groups.view(E4M3) if groups.dtype == torch.uint8 else groups,
            "s_channel": layer["weight_s_channel"],
            "codebook": layer.get("weight_codebook"),
        }
    params = get_layout_class(LAYOUTS[name]).Params(
        **fields, orig_dtype=torch.float32, orig_shape=tuple(shape)
    )
    return QuantizedTensor(codes, LAYOUTS[name], params).dequantize() * layer.get(
        "pre_quant_scale", 1
    )


def stored(layers):
    """The tensors of a file that has these layers."""
    return {
        f"{name}.{part}": tensor.contiguous().clone()
        for name, layer in layers.items()
        for part, tensor in layer.items()
    }


def layer_in(tensors, name):
    return {
        key.removeprefix(f"{name}."): tensor
        for key, tensor in tensors.items()
        if key.startswith(f"{name}.")
    }
