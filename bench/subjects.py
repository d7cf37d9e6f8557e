"""Trained models, the inputs to try them on, and how far their output moves when weights do."""

import functools
import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import skimage.data
import torch
import transformers
from numpy.typing import NDArray
from transformers.pytorch_utils import Conv1D

ROOT = Path(__file__).resolve().parent.parent
PASSAGE_TOKENS = 64
TEST_PASSAGES = 16
TEST_PICTURES = [
    "astronaut",
    "chelsea",
    "coffee",
    "rocket",
    "immunohistochemistry",
    "camera",
    "coins",
    "hubble_deep_field",
]
CALIBRATION_PICTURES = ["retina", "brick", "colorwheel", "clock"]

Weights = dict[str, NDArray[np.float32]]


def download(repository: str, *files: str) -> Path:
    script = ROOT / "scripts/download-model.sh"
    return Path(os.fsdecode(subprocess.check_output([script, repository, *files]).strip()))


def passages(folder: Path, text: str, count: int) -> torch.Tensor:
    """Runs of tokens, spread evenly over the text."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    words = text.split()
    starts = np.linspace(0, len(words), count, endpoint=False).astype(int)
    texts = [" ".join(words[start : start + 2 * PASSAGE_TOKENS]) for start in starts]
    encoded = tokenizer(texts, truncation=True, max_length=PASSAGE_TOKENS, return_tensors="pt")
    return torch.as_tensor(encoded.input_ids)


def texts(folder: Path) -> tuple[torch.Tensor, torch.Tensor]:
    """Licences to calibrate on, and the paragraphs of prose in Python's reference to test on."""
    licences = Path("/usr/share/common-licenses")
    legal = " ".join((licences / name).read_text() for name in ("Apache-2.0", "GPL-3", "GFDL-1.3"))
    paragraphs = [part for name in sorted(topics) for part in topics[name].split("\n\n")]
    prose = [each for each in dict.fromkeys(paragraphs) if re.match(r"[A-Z][a-z]* [a-z]", each)]
    return passages(folder, legal, 16), passages(folder, " ".join(prose), TEST_PASSAGES)


def pictures(names: list[str]) -> torch.Tensor:
    """The middle square of each of scikit-image's pictures, as ViT takes it."""
    squares = []
    for name in names:
        pixels = torch.from_numpy(np.atleast_3d(getattr(skimage.data, name)())).permute(2, 0, 1)
        side = min(pixels.shape[1:])
        top, left = ((extent - side) // 2 for extent in pixels.shape[1:])
        square = pixels[None, :, top : top + side, left : left + side].expand(1, 3, side, side)
        squares.append(
            torch.nn.functional.interpolate(
                square / 127.5 - 1, 224, mode="bilinear", antialias=True
            )
        )
    return torch.cat(squares)


def linear_by_onednn(layer: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    """The same in F32, and nearly twice as fast on processors that MKL does not favour."""
    return torch.nn.functional.linear(inputs.to_mkldnn(), layer.weight, layer.bias).to_dense()


def divergence(output: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
    return (exact.exp() * (exact - output)).sum(-1).mean(-1)


def squared_error(output: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
    return (output - exact).square().sum((1, 2)) / exact.square().sum((1, 2))


@dataclass
class Subject:
    title: str
    folder: Path
    model: Any
    calibration: torch.Tensor
    test: torch.Tensor
    output_of: Callable[[torch.Tensor], torch.Tensor]
    #: One number for each test input.
    distance: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    weights: Weights = field(init=False)

    def __post_init__(self) -> None:
        torch.set_grad_enabled(False)
        for module in self.model.modules():
            if isinstance(module, torch.nn.Linear):
                vars(module)["forward"] = functools.partial(linear_by_onednn, module)
        self.weights = {
            name: each.detach().numpy().copy() for name, each in self.model.named_parameters()
        }
        self.exact = self.output_of(self.test)

    def layers(self) -> dict[str, Any]:
        """The Linear layers, by the name of their weight."""
        return {
            f"{name}.weight": module
            for name, module in self.model.named_modules()
            if isinstance(module, torch.nn.Linear) and f"{name}.weight" in self.weights
        }

    def distances(self, changed: Weights) -> NDArray[np.float64]:
        for name, parameter in self.model.named_parameters():
            values = changed.get(name, self.weights[name])
            parameter.data = torch.from_numpy(values).view(parameter.shape)
        return np.asarray(self.distance(self.output_of(self.test), self.exact), np.float64)

    def importance(self) -> Weights:
        """The mean square of each input of each Linear layer, on the calibration inputs."""
        found: Weights = {}

        def recorder(name: str) -> Callable[[Any, tuple[torch.Tensor]], None]:
            def record(_: object, inputs: tuple[torch.Tensor]) -> None:
                found[name] = inputs[0].flatten(0, -2).square().mean(0).numpy()

            return record

        hooks = [
            module.register_forward_pre_hook(recorder(f"{name}.weight"))
            for name, module in self.model.named_modules()
            if isinstance(module, torch.nn.Linear)
        ]
        for name, parameter in self.model.named_parameters():
            parameter.data = torch.from_numpy(self.weights[name])
        self.output_of(self.calibration)
        for hook in hooks:
            hook.remove()
        return found


def gpt2() -> Subject:
    folder = download("openai-community/gpt2", "tokenizer.json", "tokenizer_config.json")
    model = transformers.GPT2LMHeadModel.from_pretrained(folder)
    # Blocks should run along a layer's inputs, as they do once llama.cpp has converted it.
    for name, module in list(model.named_modules()):
        if isinstance(module, Conv1D):
            inputs, outputs = module.weight.shape
            linear = torch.nn.Linear(inputs, outputs, device="meta")
            linear.weight = torch.nn.Parameter(module.weight.T.contiguous())
            linear.bias = module.bias
            model.set_submodule(name, linear)
    calibration, test = texts(folder)

    def output_of(tokens: torch.Tensor) -> torch.Tensor:
        return torch.log_softmax(model(tokens, use_cache=False).logits, -1)

    return Subject("GPT-2", folder, model, calibration, test, output_of, divergence)


def t5() -> Subject:
    folder = download("google/flan-t5-base", "tokenizer.json", "tokenizer_config.json")
    model = transformers.T5EncoderModel.from_pretrained(folder)
    calibration, test = texts(folder)
    return Subject("T5", folder, model, calibration, test, lambda ids: model(ids)[0], squared_error)


def vit() -> Subject:
    folder = download("google/vit-base-patch16-224")
    model = transformers.ViTModel.from_pretrained(folder, add_pooling_layer=False)
    calibration, test = pictures(CALIBRATION_PICTURES), pictures(TEST_PICTURES)
    return Subject(
        "ViT", folder, model, calibration, test, lambda pixels: model(pixels)[0], squared_error
    )


SUBJECTS = {"gpt2": gpt2, "t5": t5, "vit": vit}
