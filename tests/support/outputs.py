"""Small conversions that replace each kind of output, with what is there before and after."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import openvino
import safetensors.numpy

from support.command import run
from support.faults import in_view
from support.graphs import save_matmul
from support.hub_fixtures import write_folder


def weights(value, names="ab"):
    return safetensors.numpy.save({name: np.full((4, 4), value, np.float32) for name in names})


def model_folder(folder, value, names="ab"):
    config = json.dumps({"value": value}).encode()
    return write_folder(folder, {"model.safetensors": weights(value, names), "config.json": config})


def pipeline_folder(folder, value):
    for component in ["unet", "vae"]:
        model_folder(f"{folder}/{component}", value)
    index = {"unet": ["diffusers", "A"], "vae": ["diffusers", "B"], "value": value}
    return write_folder(folder, {"model_index.json": json.dumps(index).encode()})


def onnx_graph(folder, value):
    weight = np.full((32, 32 + value), value, np.float32)
    return save_matmul(f"{folder}/m.onnx", weight, save_as_external_data=True, location="data")


def openvino_graph(folder, value):
    path = f"{folder}/m.xml"
    openvino.save_model(openvino.Core().read_model(onnx_graph(folder, value)), path, False)
    return path


SHARDED = ["--shard-size", 32]
# How to make a source; the output; the options of the old one, and of the new.
KINDS = {
    "file": (model_folder, "disk/m.gguf", [], []),
    "shards": (model_folder, "disk/m.safetensors", SHARDED, SHARDED),
    "split gguf": (model_folder, "disk/m.gguf", SHARDED, SHARDED),
    "onnx": (onnx_graph, "disk/m.onnx", [], []),
    "openvino": (openvino_graph, "disk/m.xml", [], []),
    "folder": (model_folder, "disk/m/", SHARDED, []),
    "pipeline": (pipeline_folder, "disk/m/", [], []),
}


@dataclasses.dataclass
class Case:
    arguments: list
    model: str  # What opens the output.
    old: dict
    new: dict

    def reset(self):
        shutil.rmtree("disk")
        Path("disk").mkdir()
        write_folder("disk", self.old)


def replacing(kind, exists=True):
    make, output, old_options, new_options = KINDS[kind]
    Path("disk").mkdir()
    if exists:
        run("convert", make("old", 1), output, *old_options)
        Path(output.rpartition("/")[0], "notes.txt").write_text("mine")
    old = in_view("disk")
    arguments = ["convert", make("new", 2), output, "--force", "--threads", 1, *new_options]
    run(*arguments)
    first_shard = min(Path("disk").glob("m-00001-*"), default=output)
    case = Case(arguments, str(first_shard), old, in_view("disk"))
    case.reset()
    return case
