"""Importance matrices, in both of llama.cpp's formats."""

import struct
from pathlib import Path

import numpy as np

from support.libraries import write_gguf


def uneven(columns, seed=0):
    return np.exp(1.5 * np.random.default_rng(seed).standard_normal(columns)).astype(np.float32)


def weighted_error(actual, expected, importance):
    miss = np.asarray(actual, np.float64) - np.asarray(expected)
    return np.sqrt((importance * miss**2).sum() / (importance * np.asarray(expected) ** 2).sum())


def write_imatrix(path, means, count=4):
    """`means` has a row for each expert. A path that ends in .dat gets the older format."""
    if Path(path).suffix == ".dat":
        data = struct.pack("<i", len(means))
        for name, values in means.items():
            data += struct.pack("<i", len(name)) + name.encode()
            data += struct.pack("<ii", count, values.size) + (count * values).tobytes()
        Path(path).write_bytes(data + struct.pack("<ii", 7, 8) + b"wiki.txt")
        return path

    def describe(writer):
        writer.add_type("imatrix")
        writer.add_array("imatrix.datasets", ["wiki.txt"])
        writer.add_uint32("imatrix.chunk_count", 7)

    tensors = {}
    for name, values in means.items():
        rows = np.atleast_2d(values)
        tensors[f"{name}.in_sum2"] = count * rows
        tensors[f"{name}.counts"] = np.full((len(rows), 1), count, np.float32)
    write_gguf(path, tensors, describe)
    return path
