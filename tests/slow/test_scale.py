"""Sizes at which 32-bit fields overflow and quadratic steps show. Needs 20 GB of disk."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from support.command import convert, download, peak_mib, report, run
from support.libraries import assert_same, load, paddle, save


@pytest.fixture(autouse=True)
def _free_the_disk(tmp_path):
    yield
    shutil.rmtree(tmp_path)


def test_flan_t5_base_goes_to_q4_k_m_and_back_from_both_formats():
    folder = download("google/flan-t5-base")
    original = load(folder / "model.safetensors")
    torch.save({"state_dict": original, "global_step": 7}, "copy.ckpt")
    convert(folder, "a.gguf", "--type", "q4_k_m")
    convert("copy.ckpt", "b.gguf", "--type", "q4_k_m")
    run("diff", "a.gguf", "b.gguf")
    convert("b.gguf", "back.safetensors", "--type", "f32")
    convert("a.gguf", "a.safetensors", "--type", "f32", "--layout", "keep")
    assert_same(load("a.safetensors"), load("a.gguf"))
    assert report("diff", folder, "back.safetensors", "--tolerance", 0.08)["relative_error"] > 0.01


@pytest.fixture
def huge():
    """A tensor of 4.3 GiB in which no two rows are alike, and a small one stored after it."""
    big = torch.arange(35000.0)[:, None] + torch.arange(33024.0) / 7
    return {"big.to_q.weight": big, "small": torch.arange(5, dtype=torch.int8)}


def assert_equal(loaded, expected):
    assert loaded.keys() == expected.keys()
    assert all(torch.equal(loaded[name], expected[name]) for name in expected)


@pytest.mark.parametrize("kind", ["pt", "npz", "gguf"])
def test_a_tensor_above_4_gib_goes_in_and_out(kind, huge):
    save(huge, f"in.{kind}")
    assert peak_mib("convert", f"in.{kind}", "middle.safetensors", "--threads", 2) < 128
    assert_equal(load("middle.safetensors"), huge)
    Path(f"in.{kind}").unlink()
    assert peak_mib("convert", "middle.safetensors", f"out.{kind}", "--threads", 2) < 128
    if kind != "gguf":
        with zipfile.ZipFile(f"out.{kind}") as archive:
            assert archive.testzip() is None
    assert_equal(
        torch.load("out.pt", mmap=True, weights_only=True) if kind == "pt" else load(f"out.{kind}"),
        huge,
    )


def test_a_tensor_above_4_gib_is_quantized_and_transposed_in_little_memory(huge):
    save(huge, "in.safetensors")
    assert peak_mib("convert", "in.safetensors", "out.gguf", "--type", "q4_k", "--threads", 2) < 128
    run("diff", "in.safetensors", "out.gguf", "--tolerance", 0.05)
    assert peak_mib("convert", "in.safetensors", "out.pdparams", "--threads", 2) < 512
    stripes = paddle("load_every", "out.pdparams", "big.to_q.weight", 997)
    assert np.array_equal(stripes, huge["big.to_q.weight"].T[::997])
    assert peak_mib("diff", "in.safetensors", "out.pdparams", "--threads", 2) < 512


@pytest.mark.parametrize("kind", ["safetensors", "pt", "npz", "gguf", "pdparams"])
def test_100_000_tensors_go_in_and_out(kind):
    tensors = {f"blocks.{i}.bias": torch.full((3,), float(i)) for i in range(100_000)}
    convert(save(tensors, f"in.{kind}"), f"out.{kind}", "--type", "f64")
    assert "{0-99999}.bias" in run("inspect", f"out.{kind}").stdout
    run("diff", f"in.{kind}", f"out.{kind}")
    run("verify", f"out.{kind}")
    assert_equal(load(f"out.{kind}"), {name: each.double() for name, each in tensors.items()})
