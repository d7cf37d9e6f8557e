"""Records what a checkout of ComfyUI knows of each model class, for the tests that CI runs.

For each class, tests/support/comfyui_facts.json gets these fields:

tensors        Each tensor's shape. `gguf` follows if its layer unpacks GGUF's blocks, and `scaled`
               if its layer applies the scales of ComfyUI's own quantized formats.
detected_axes  The axes whose stored length changes the config that ComfyUI detects.
lora_keys      Each name that a LoRA may give a layer, with the prefixes that may come before it,
               between bars. `*` stands for the model's own name of any layer.
metadata       What a file must state, if its tensors are those of another class.
beside         The shapes of the tensors that it must hold outside the denoiser, likewise.
like           An earlier class whose rows this one has too, but for those that are null here.
"""

import argparse
import json
import logging
import os
import runpy
import sys
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import comfyui
from support import comfyui_classes as classes
from support.comfyui_facts import FILE, fold, lora_key

Tensors = dict[str, torch.Tensor]
Rows = dict[str, str]
Record = dict[str, Rows]

# A key belongs to the first of these that it starts with.
LORA_PREFIXES = (
    "diffusion_model.",
    "transformer.",
    "unet.base_model.model.",
    "unet.",
    "base_model.model.",
    "lora_unet_",
    "lora_prior_unet_",
    "lora_transformer_",
    "lycoris_",
    "",
)


class Watched(Tensors):
    """Remembers which tensors were looked at."""

    def __init__(self, tensors: Tensors) -> None:
        super().__init__(tensors)
        self.seen: set[str] = set()

    def __getitem__(self, name: str) -> torch.Tensor:
        self.seen.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def shape_of(tensor: torch.Tensor) -> str:
    return str(list(tensor.shape)).replace(" ", "")


def weights_held_by(layers: Any, operations: Any, config: Any, tensors: Tensors) -> set[str]:
    """The stored tensors that arrive uncut as the weight of a layer of one of these classes."""
    loaded = config.process_unet_state_dict(dict(tensors))
    modules = classes.build(config, operations).diffusion_model.named_modules()
    held = {id(loaded.get(f"{name}.weight")) for name, m in modules if isinstance(m, layers)}
    return {name for name, tensor in tensors.items() if id(tensor) in held}


def tensor_rows(config: Any, tensors: Tensors) -> Rows:
    gguf = comfyui.gguf_nodes().ops
    native = comfyui.comfy().ops.mixed_precision_ops()
    abilities = {
        "gguf": weights_held_by(gguf.GGMLLayer, gguf.GGMLOps(), config, tensors),
        "scaled": weights_held_by((native.Linear, native.Embedding), native, config, tensors),
    }
    return {
        name: " ".join(
            [shape_of(tensor)]
            + [word for word, names in abilities.items() if name in names and tensor.ndim > 1]
        )
        for name, tensor in tensors.items()
    }


def detected_axes(name: str, tensors: Tensors) -> Rows:
    """Halves each axis of each tensor that detection looks at, as packing four-bit codes does."""

    def detected(candidate: Tensors) -> Any:
        try:
            config = classes.detect(name, candidate)
        except (TypeError, ValueError, ZeroDivisionError):
            return None
        return config and config.unet_config

    def halved(key: str, axis: int) -> Tensors:
        return tensors | {key: tensors[key].narrow(axis, 0, tensors[key].shape[axis] // 2)}

    watched = Watched(tensors)
    usual = detected(watched)
    axes = {
        key: [axis for axis in range(tensor.ndim) if detected(halved(key, axis)) != usual]
        for key, tensor in tensors.items()
        if key in watched.seen
    }
    return {key: " ".join(map(str, found)) for key, found in axes.items() if found}


def lora_keys(config: Any, tensors: Tensors) -> Rows:
    model = classes.build(config)
    weights = {name for name in model.state_dict() if name.endswith(".weight")}
    keys = {
        key
        for key, target in comfyui.comfy().lora.model_lora_keys_unet(model, {}).items()
        if (target if isinstance(target, str) else target[0]) in weights
    }
    layers = [name.removesuffix(".weight") for name in tensors if name.endswith(".weight")]
    prefixes = [p for p in LORA_PREFIXES if all(lora_key(p, layer) in keys for layer in layers)]
    covered = {lora_key(prefix, layer) for prefix in prefixes for layer in layers}

    prefixes_of = defaultdict(list, {"*": prefixes})
    for key in sorted(keys - covered):
        prefix = next(filter(key.startswith, LORA_PREFIXES))
        prefixes_of[key.removeprefix(prefix)].append(prefix)
    return {name: "|".join(found) for name, found in prefixes_of.items() if found}


def record(model_class: type) -> Record:
    name = model_class.__name__
    config = classes.config_of(model_class)
    tensors = classes.stored_tensors(config)
    beside = classes.beside(name)
    return {
        "tensors": fold(tensor_rows(config, tensors)),
        "detected_axes": fold(detected_axes(name, tensors | beside)),
        "lora_keys": fold(lora_keys(config, tensors)),
        "metadata": classes.metadata_of(name),
        "beside": {key: shape_of(tensor) for key, tensor in beside.items()},
    }


def differences(old: Record, new: Record) -> dict[str, Any]:
    fields = {}
    for field, rows in new.items():
        before = old.get(field, {})
        if rows != before:
            keys = rows | before
            fields[field] = {key: rows.get(key) for key in keys if rows.get(key) != before.get(key)}
    return fields


def shortened(records: dict[str, Record]) -> dict[str, Any]:
    """Each record by itself or as its differences from an earlier one, whichever is shortest."""
    result: dict[str, Any] = {}
    for name, new in records.items():
        forms = [{"like": other} | differences(records[other], new) for other in result]
        result[name] = min([differences({}, new), *forms], key=lambda form: len(str(form)))
    return result


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=Path, help="a checkout of ComfyUI")
    parser.add_argument("--gguf", help="ComfyUI-GGUF, if it is not among the custom nodes")
    arguments = parser.parse_args()
    os.environ["COMFYUI"] = str(arguments.checkout)
    if arguments.gguf:
        os.environ["COMFYUI_GGUF"] = arguments.gguf
    logging.disable()
    warnings.simplefilter("ignore")

    records = {}
    models = comfyui.comfy().supported_models.models
    # A class comes after its parent, from which it usually differs little.
    for model_class in sorted(models, key=lambda each: [c.__name__ for c in each.__mro__[::-1]]):
        try:
            records[model_class.__name__] = record(model_class)
        except Exception as error:
            print(f"{model_class.__name__} needs a seed that fits: {error!r}", file=sys.stderr)
    facts = {
        "version": runpy.run_path(str(arguments.checkout / "comfyui_version.py"))["__version__"],
        "gguf_architectures": sorted(comfyui.gguf_nodes().loader.IMG_ARCH_LIST),
        "scaled_formats": sorted(comfyui.comfy().quant_ops.QUANT_ALGOS),
        "classes": shortened(records),
    }
    FILE.write_text(json.dumps(facts, indent=1) + "\n")
    print(f"recorded {len(records)} of {len(models)} classes in {FILE}")
    return 0 if len(records) == len(models) else 1


if __name__ == "__main__":
    sys.exit(main())
