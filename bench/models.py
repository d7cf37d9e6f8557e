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


def write_safetensors(path: Path, shapes: Shapes) -> None:
    header = {}
    offset = 0
    for name, shape in shapes.items():
        size = 4 * math.prod(shape)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [offset, offset + size]}
        offset += size
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for chunk in weights(offset // 4):
            chunk.tofile(file)
