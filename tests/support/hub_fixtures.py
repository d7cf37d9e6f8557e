"""The loopback Hub as a fixture, with an environment that leads nowhere else."""

import os
import random
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
import safetensors.numpy

from support.hub import TOKEN, Hub

MIB = 1 << 20


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server = Hub()
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", server.origin)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("WEIGHTCAST_RETRY_WAIT", "0.01")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_XET", True)
    yield server
    server.close()
    assert not server.violations, "\n".join(server.violations)


def client(hub):
    return huggingface_hub.HfApi(hub.origin, TOKEN)


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def weights(rows, names=("a.weight",), seed=0):
    """A safetensors file with a KiB for each row of each tensor."""
    generator = np.random.default_rng(seed)
    return safetensors.numpy.save(
        {name: generator.standard_normal((rows, 256), np.float32) for name in names}
    )


def write_folder(folder, contents):
    for name, data in contents.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(data)
    return folder


def read_folder(folder):
    files = {str(path.relative_to(folder)): path for path in Path(folder).rglob("*")}
    return {
        name: path.read_bytes()
        for name, path in files.items()
        if path.is_file() and not name.startswith(".cache/")
    }
