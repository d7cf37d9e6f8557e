"""Synthetic models for the benchmarks, written a few rows at a time."""

import json
import math
import struct
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

WIDTH = 2048
HIDDEN = 8192
VOCABULARY = 8192
LAYER_WEIGHTS = 4 * WIDTH * WIDTH + 3 * WIDTH * HIDDEN
# One of Flux's streams in a double block, with each side in multiples of the width.
STREAM_LAYERS = {"qkv": (3, 1), "proj": (1, 1), "mlp_in": (4, 1), "mlp_out": (1, 4)}

Shapes = dict[str, tuple[int, ...]]


def weights(count: int) -> Iterator[NDArray[np.float32]]:
    """Heavy-tailed like trained weights. The pool repeats, which no encoder can exploit."""
    pool = (0.02 * np.random.default_rng(0).standard_t(6, 1 << 22)).astype(np.float32)
    for first in range(0, count, pool.size):
        yield pool[: count - first]


def llama_shapes(layers: int) -> Shapes:
    shapes: Shapes = {"token_embd.weight": (VOCABULARY, WIDTH), "output_norm.weight": (WIDTH,)}
    for i in range(layers):
        layer: Shapes = {"attn_norm": (WIDTH,), "ffn_norm": (WIDTH,), "ffn_down": (WIDTH, HIDDEN)}
        layer |= {f"attn_{name}": (WIDTH, WIDTH) for name in ("q", "k", "v", "output")}
        layer |= {f"ffn_{name}": (HIDDEN, WIDTH) for name in ("gate", "up")}
        shapes |= {f"blk.{i}.{name}.weight": shape for name, shape in layer.items()}
    return shapes


def write_llama(path: Path, size: float) -> None:
    """An F16 Llama of about `size` bytes, since llama-quantize takes no other kind of model."""
    layers = math.ceil(size / 2 / LAYER_WEIGHTS)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(2048)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(16)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("none")

    shapes = llama_shapes(layers)
    types = {name: np.dtype("f2" if len(shape) == 2 else "f4") for name, shape in shapes.items()}
    for name, shape in shapes.items():
        writer.add_tensor_info(name, shape, types[name], math.prod(shape) * types[name].itemsize)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    pool = np.concatenate(list(weights(WIDTH * HIDDEN))).astype(np.float16)
    for name, shape in shapes.items():
        writer.write_tensor_data(pool[: math.prod(shape)].astype(types[name]).reshape(shape))
    writer.close()


def write_safetensors(path: Path, shapes: Shapes, dtype: str = "F32") -> None:
    """In F32 or BF16."""
    width = 4 if dtype == "F32" else 2
    header = {}
    offset = 0
    for name, shape in shapes.items():
        size = width * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [offset, offset + size]}
        offset += size
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for chunk in weights(offset // width):
            file.write((chunk if dtype == "F32" else chunk.view(np.uint16)[1::2].copy()).data)


def flux_shapes(double_blocks: int) -> Shapes:
    """Flux's layers at their true sizes. The whole model has 19 double blocks."""
    width = 3072
    linear = {"img_in": (width, 64), "txt_in": (width, 4096), "final_layer.linear": (64, width)}
    linear["final_layer.adaLN_modulation.1"] = (2 * width, width)
    for name, inputs in (("time_in", 256), ("vector_in", 768)):
        linear |= {f"{name}.in_layer": (width, inputs), f"{name}.out_layer": (width, width)}
    double = {"mod.lin": (6, 1), "attn.qkv": (3, 1), "attn.proj": (1, 1)}
    double |= {"mlp.0": (4, 1), "mlp.2": (1, 4)}
    single = {"modulation.lin": (3, 1), "linear1": (7, 1), "linear2": (1, 5)}
    blocks = {
        f"double_blocks.{i}.{stream}_": (double, "attn.norm")
        for i in range(double_blocks)
        for stream in ("img", "txt")
    } | {f"single_blocks.{i}.": (single, "norm") for i in range(2 * double_blocks)}

    shapes: Shapes = {}
    for stem, (layers, norm) in blocks.items():
        linear |= {stem + name: (a * width, b * width) for name, (a, b) in layers.items()}
        shapes |= {f"{stem}{norm}.{each}_norm.scale": (128,) for each in ("query", "key")}
    for name, shape in linear.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes


def write_vocabulary(path: Path, size: int) -> None:
    """A GGUF with a tokenizer of `size` tokens and as many merges, as Qwen's has."""
    writer = gguf.GGUFWriter(path, "qwen2")
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list([f"t{i}" for i in range(size)])
    writer.add_token_types([1] * size)
    writer.add_token_merges([f"t {i}" for i in range(size)])
    writer.add_tensor("output_norm.weight", np.ones(WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
