"""Imports a checkout of ComfyUI into this process, on the CPU and with no server.

COMFYUI names the checkout. COMFYUI_GGUF names ComfyUI-GGUF, if it is not among its custom nodes.
"""

import contextlib
import functools
import importlib.abc
import importlib.util
import os
import sys
from pathlib import Path
from unittest.mock import MagicMock, patch

import gguf

# ComfyUI imports these for media, samplers and GPU memory, which no model's loading needs.
UNUSED_PACKAGES = ("av", "comfy_aimdo", "torchaudio", "torchsde", "torchvision")


class StandIns(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] in UNUSED_PACKAGES:
            return importlib.util.spec_from_loader(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return MagicMock(__name__=spec.name, __path__=[])

    def exec_module(self, module):
        pass


@contextlib.contextmanager
def stand_ins():
    """They are withdrawn afterwards, since diffusers would take them for the real packages."""
    with patch.object(sys, "meta_path", [*sys.meta_path, StandIns()]):
        yield
    for name, module in list(sys.modules.items()):
        if isinstance(module, MagicMock):
            del sys.modules[name]


def checkout():
    return Path(os.environ["COMFYUI"])


@functools.cache
def comfy():
    """The package `comfy`, with its modules for detecting, loading and patching models."""
    # transformers must look for torchvision before there is a stand-in to find.
    from transformers import CLIPTokenizer  # noqa: F401

    sys.path.insert(0, str(checkout()))
    options = importlib.import_module("comfy.cli_args").args
    options.cpu = options.use_pytorch_cross_attention = True
    with stand_ins():
        for module in ("sd", "controlnet", "clip_vision"):
            importlib.import_module(f"comfy.{module}")
    return sys.modules["comfy"]


@functools.cache
def gguf_nodes():
    """ComfyUI-GGUF's package, with its modules `nodes`, `loader` and `ops`."""
    comfy()
    folder = Path(os.environ.get("COMFYUI_GGUF") or checkout() / "custom_nodes/ComfyUI-GGUF")
    spec = importlib.util.spec_from_file_location("comfyui_gguf", folder / "__init__.py")
    package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with stand_ins():
        sys.modules["nodes"] = MagicMock()  # It only fills the menus of the interface.
        spec.loader.exec_module(package)
    return package


def load_denoiser(path):
    """The ModelPatcher of Load Diffusion Model, or of Unet Loader (GGUF) for a GGUF."""
    if Path(path).suffix != ".gguf":
        return comfy().sd.load_diffusion_model(str(path))
    nodes = gguf_nodes().nodes
    # Only the newer versions of the node hand the file's text metadata on to ComfyUI.
    fields = gguf.GGUFReader(path).fields.items()
    texts = {
        key: each.contents() for key, each in fields if each.types == [gguf.GGUFValueType.STRING]
    }
    load = functools.partial(comfy().sd.load_diffusion_model_state_dict, metadata=texts)
    with (
        patch.object(nodes.folder_paths, "get_full_path", lambda _, name: name),
        patch.object(comfy().sd, "load_diffusion_model_state_dict", load),
    ):
        return nodes.UnetLoaderGGUF().load_unet(str(path))[0]


def lora_patches(patcher, path):
    """What Load LoRA would add to a denoiser: pass it to `patcher.add_patches`."""
    keys = comfy().lora.model_lora_keys_unet(patcher.model, {})
    tensors = comfy().lora_convert.convert_lora(comfy().utils.load_torch_file(str(path)))
    return comfy().lora.load_lora(tensors, keys)
