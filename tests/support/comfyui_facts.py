"""The facts that scripts/record_comfyui.py took from ComfyUI, and how their names are folded."""

import functools
import itertools
import json
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from support import oversized

FILE = Path(__file__).with_name("comfyui_facts.json")


def braces(words):
    if len(words) == 1:
        return words[0]
    if all(word.isdigit() for word in words):
        numbers = sorted(map(int, words))
        if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
            return f"{{{numbers[0]}..{numbers[-1]}}}"
        words = map(str, numbers)
    return "{" + ",".join(words) + "}"


def fold(values):
    """Joins names that have one value and differ in one word, with braces as in a shell."""
    rows = {tuple(re.split(r"([._])", name)): value for name, value in values.items()}
    places = range(max(map(len, rows), default=0))
    for is_foldable, place in itertools.product((str.isdigit, str.isalnum), reversed(places)):
        groups = defaultdict(list)
        for words, value in rows.items():
            if place < len(words) and is_foldable(words[place]):
                groups[words[:place], words[place + 1 :], value].append(words[place])
            else:
                groups[words, None, value] = []
        rows = {
            before if after is None else (*before, braces(choices), *after): value
            for (before, after, value), choices in groups.items()
        }
    return {"".join(words): value for words, value in rows.items()}


def unfold(pattern):
    def choices(text):
        first, dots, last = text.partition("..")
        return map(str, range(int(first), int(last) + 1)) if dots else text.split(",")

    pieces = re.split(r"[{}]", pattern)
    options = [choices(piece) if at % 2 else [piece] for at, piece in enumerate(pieces)]
    return ["".join(words) for words in itertools.product(*options)]


def lora_key(prefix, layer):
    return prefix + (layer.replace(".", "_") if prefix.endswith("_") else layer)


@dataclass
class ModelClass:
    shapes: dict
    # The weights whose layers unpack a GGUF's blocks, and those whose layers apply scales.
    gguf: set
    scaled: set
    # By tensor, the axes whose stored length decides the config.
    detected_axes: dict
    lora_keys: set
    metadata: dict
    beside: dict


@functools.cache
def recorded():
    return json.loads(FILE.read_text())


def rows_of(name, field):
    record = recorded()["classes"][name]
    rows = (rows_of(record["like"], field) if "like" in record else {}) | record.get(field, {})
    return {key: value for key, value in rows.items() if value is not None}


@functools.cache
def model_class(name):
    def unfolded(field):
        return {key: row for keys, row in rows_of(name, field).items() for key in unfold(keys)}

    tensors = {tensor: row.split() for tensor, row in unfolded("tensors").items()}
    layers = [tensor.removesuffix(".weight") for tensor in tensors if tensor.endswith(".weight")]
    return ModelClass(
        shapes={tensor: json.loads(row[0]) for tensor, row in tensors.items()},
        gguf={tensor for tensor, row in tensors.items() if "gguf" in row},
        scaled={tensor for tensor, row in tensors.items() if "scaled" in row},
        detected_axes={
            tensor: list(map(int, axes.split()))
            for tensor, axes in unfolded("detected_axes").items()
        },
        lora_keys={
            lora_key(prefix, layer)
            for alias, prefixes in unfolded("lora_keys").items()
            for prefix in prefixes.split("|")
            for layer in (layers if alias == "*" else [alias])
        },
        metadata=rows_of(name, "metadata"),
        beside={tensor: json.loads(shape) for tensor, shape in unfolded("beside").items()},
    )


def write_hollow(path, shapes, dtype="BF16", metadata=None):
    """A safetensors file of 16-bit zeros, which take no room on the disk."""
    header, end = {"__metadata__": metadata or {}}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": list(shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    return oversized.write(str(path), len(text).to_bytes(8, "little"), text, zeros=end)


def write_class(name, dtype="BF16"):
    """A file of the class as ComfyUI would load it, with zeros for weights."""
    facts = model_class(name)
    prefix = "model.diffusion_model." if facts.beside else ""
    shapes = {prefix + tensor: shape for tensor, shape in facts.shapes.items()} | facts.beside
    return write_hollow(f"{name}.safetensors", shapes, dtype, facts.metadata)
