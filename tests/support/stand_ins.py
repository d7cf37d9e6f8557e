"""Small files under the names that the manual's examples use."""

import functools
import shutil
import tempfile
from pathlib import Path

import numpy as np
import openvino
import peft
import torch
import transformers
from onnx import TensorProto, helper

from support import graphs, models, pipelines, vocabularies
from support.adapters import with_peft
from support.command import convert, run
from support.converters import DENOISER
from support.hub_fixtures import read_folder
from support.libraries import load, randn, save

SENTENCE_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
_made = tempfile.TemporaryDirectory()


@functools.cache
def path_of(name, family="sd1"):
    """Made once in a session, so tests change a copy."""
    path = Path(tempfile.mkdtemp(dir=_made.name), name)
    NAMES[name](path, family)
    return path


def provide(name, family):
    _copy(path_of(name, family), Path(name))


def family_in(text):
    """A name such as style.safetensors stands for whatever suits the model beside it."""
    return next((each for each in ["flux", "sdxl", "minilm"] if each in text.lower()), "sd1")


def _copy(source, path):
    (shutil.copytree if source.is_dir() else shutil.copyfile)(source, path)


@functools.cache
def denoiser(family):
    if family == "flux":
        return models.flux(num_layers=1, num_single_layers=1)
    return pipelines.original(family).unet


@functools.cache
def folder_of(family, seed=0):
    folder = Path(tempfile.mkdtemp(dir=_made.name))
    if family == "flux":
        denoiser(family).save_pretrained(folder)
        return folder
    pipeline = pipelines.build(family, seed) if seed else pipelines.original(family)
    return pipelines.save_source(pipeline, folder)


def language_model():
    return models.language_model(num_hidden_layers=1, hidden_size=256, intermediate_size=256)


def _checkpoint(path, family, seed=0):
    convert(folder_of(family, seed), path, "--layout", "original")


def _fine_tune(path, family):
    _checkpoint(path, family, seed=1)


def _training_checkpoint(path, family):
    """As Lightning saved Stable Diffusion 1, with a moving average that is half the weights."""
    weights = load(path_of("base.safetensors", family))
    average = {
        "model_ema." + name.removeprefix("model.").replace(".", ""): tensor / 2
        for name, tensor in weights.items()
        if name.startswith(DENOISER)
    }
    torch.save({"state_dict": weights | average, "global_step": 1000}, path)


def _peft_adapter(path, family, seed=0):
    config = peft.LoraConfig(r=4, lora_alpha=2, target_modules=["to_q", "to_v"])
    with_peft(denoiser(family), config, seed).save_pretrained(path)


def _kohya_lora(path, family, seed=1):
    _peft_adapter(path.with_name("peft"), family, seed)
    run("lora", "convert", path.with_name("peft"), path, "--dialect", "kohya")


def _paddle_lora(path, _):
    """Square weights, where a missed transposition would still multiply."""
    stem = "mid_block.attentions.0.transformer_blocks.0.attn1.processor.to_q_lora"
    save({f"{stem}.down.weight": randn(64, 4), f"{stem}.up.weight": randn(4, 64, seed=1)}, path)


def _trained_lora(path, family):
    path.mkdir()
    run("lora", "convert", path_of("face", family), path / "pytorch_lora_weights.safetensors")


def _language_model(path, _):
    language_model().save_pretrained(path)
    vocabularies.save_byte_level("smollm", path)


def _t5(path, _):
    models.t5(transformers.T5ForConditionalGeneration, num_layers=1).save_pretrained(path)


def _encoder(path, inputs):
    """Looks each input up in a table of its own, and projects the sum."""
    nodes = [helper.make_node("Gather", [f"{name}.weight", name], [f"{name}_"]) for name in inputs]
    nodes += [
        helper.make_node("Sum", [f"{name}_" for name in inputs], ["sum"]),
        helper.make_node("MatMul", ["sum", "dense.weight"], ["last_hidden_state"]),
    ]
    tables = {f"{name}.weight": randn(30522, 32, seed=i).numpy() for i, name in enumerate(inputs)}
    graphs.save_onnx(
        path,
        nodes,
        [graphs.value(name, TensorProto.INT64, ["batch", "length"]) for name in inputs],
        [graphs.value("last_hidden_state", TensorProto.FLOAT, ["batch", "length", 64])],
        tables | {"dense.weight": randn(32, 64).numpy()},
    )


def _sentence_model(path, _):
    _encoder(path / "onnx/model.onnx", SENTENCE_INPUTS)
    convert(path / "onnx/model.onnx", path / "onnx/model_fp16.onnx", "--type", "f16")
    (path / "config.json").write_text('{"model_type": "bert"}')


def sentence():
    return dict.fromkeys(SENTENCE_INPUTS, np.ones((1, 4), np.int64))


def _inputs(path, family):
    of_unet = {
        "sample": randn(1, 4, 8, 8).numpy(),
        "timestep": np.array(10, np.float32),
        "encoder_hidden_states": randn(1, 77, 64).numpy(),
    }
    np.savez(path, **(sentence() if family == "minilm" else of_unet))


def _as_ir(path, _):
    openvino.save_model(openvino.Core().read_model(path_of("model.onnx")), path)


def _export(family, exporter, part=""):
    return lambda path, _: _copy(pipelines.exported(family, exporter) / part, path)


def _converted(source, *options):
    return lambda path, family: convert(path_of(source, family), path, *options)


def _folder(path, family):
    _copy(folder_of(family), path)


def _each(names, make):
    return dict.fromkeys(names.split(), make)


# For each name, a function of the path to write and the family.
NAMES = {
    **_each(
        "base.safetensors sdxl.safetensors flux.safetensors flux1-dev.safetensors", _checkpoint
    ),
    **_each("sd.ckpt sd15.ckpt sdxl.ckpt old.ckpt download.ckpt", _training_checkpoint),
    **_each("tuned.safetensors tuned.ckpt tuned.gguf juggernaut.safetensors", _fine_tune),
    **_each(
        "flux.gguf flux-Q4_K_M.gguf download.gguf", _converted("base.safetensors", "--type=q8_0")
    ),
    **_each("flux sdxl-base", _folder),
    "sdxl": lambda path, _: _folder(path, "sdxl"),
    **_each("face peft-adapter", _peft_adapter),
    **_each("style.safetensors style.pt", _kohya_lora),
    "face.safetensors": functools.partial(_kohya_lora, seed=2),
    "paddle_lora_weights.pdparams": _paddle_lora,
    "out": _trained_lora,
    "learned_embeds.bin": lambda path, _: save({"<birb>": randn(1, 64)}, path),
    "ink.safetensors": lambda path, _: save({"clip_l": randn(1, 64), "clip_g": randn(1, 64)}, path),
    "model": _language_model,
    "model.safetensors": lambda path, _: _copy(path_of("model") / path.name, path),
    "model.gguf": _converted("model", "--type=q4_k_m"),
    **_each("t5 flan-t5-base", _t5),
    "mnist.onnx": lambda path, _: graphs.save_matmul(path, randn(784, 10).numpy()),
    "digit.npy": lambda path, _: np.save(path, randn(1, 784).numpy()),
    "model.onnx": lambda path, _: _encoder(path, ["ids"]),
    "model.xml": _as_ir,
    "model.bin": lambda path, family: _copy(
        path_of("model.xml", family).with_name(path.name), path
    ),
    "ids.npy": lambda path, _: np.save(path, np.ones((1, 128), np.int64)),
    "minilm": _sentence_model,
    "in.npz": _inputs,
    **_each("sd-onnx sd15-onnx export", _export("sd1", "onnx")),
    "sdxl-onnx": _export("sdxl", "onnx"),
    "sdxl-ov": _export("sdxl", "intel"),
    "unet": _export("sd1", "onnx", "unet"),
    "unet.onnx": _export("sd1", "onnx", "unet/model.onnx"),
    "unet.xml": _export("sd1", "intel", "unet/openvino_model.xml"),
    "unet.bin": _export("sd1", "intel", "unet/openvino_model.bin"),
}

REPOSITORIES = {
    "google/flan-t5-small": lambda: path_of("t5"),
    "Xenova/all-MiniLM-L6-v2": lambda: path_of("minilm"),
    "stable-diffusion-v1-5/stable-diffusion-v1-5": lambda: folder_of("sd1"),
}


def publish(hub, text):
    """Puts the repositories that the text names on the loopback Hub."""
    for name, folder in REPOSITORIES.items():
        if name in text and name not in hub.repositories:
            hub.add(name, read_folder(folder()))
