"""load(mmap=True) gives what a plain load does, and leaves in the file only what lies there."""

import gc
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import weightcast
from support.adapters import pair
from support.command import convert
from support.libraries import assert_same, load, randn, save

TENSORS = {"to_q.weight": randn(64, 64), "half": randn(3).bfloat16(), "ids": torch.arange(3)}


def mapped_in(loaded, path):
    """The names of the tensors whose memory is the file's."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    spans = [
        range(*(int(end, 16) for end in line.split()[0].split("-")))
        for line in lines
        if str(Path(path).resolve()) in line
    ]
    addresses = {name: getattr(each, "blocks", each).data_ptr() for name, each in loaded.items()}
    return {name for name, address in addresses.items() if any(address in span for span in spans)}


def load_both_ways(path, **options):
    views = weightcast.load(path, "torch", mmap=True, **options)
    assert_same(views, weightcast.load(path, "torch", **options))
    return views


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"to_q.weight", "half", "ids"}),
        ({"dtype": "bf16"}, {"half", "ids"}),
        ({"rename": {"half": "ids"}, "exclude": "ids"}, {"to_q.weight", "ids"}),
        ({"loras": pair("lora_unet_to_q", 64, 64)[0]}, {"half", "ids"}),
        ({"paddle_layout": True}, {"half", "ids"}),
    ],
)
def test_only_what_is_unchanged_stays_in_the_file(options, expected):
    path = save(TENSORS, "in.safetensors")
    assert mapped_in(load_both_ways(path, **options), path) == expected


def test_names_and_sizes_that_match_the_header_prove_nothing():
    tensors = {"model.a.weight": randn(4), "model_ema.aweight": randn(4, seed=1)}
    path = save(tensors, "ema.safetensors")
    assert_same(load_both_ways(path, ema=True), {"model.a.weight": tensors["model_ema.aweight"]})
    convert(save(TENSORS, "in.safetensors"), "scaled.safetensors", "--type", "fp8_scaled")
    assert "to_q.weight" not in mapped_in(
        load_both_ways("scaled.safetensors"), "scaled.safetensors"
    )
    safetensors.torch.save_file(TENSORS, "paddle.safetensors", {"format": "pd"})
    assert torch.equal(
        load_both_ways("paddle.safetensors")["to_q.weight"], TENSORS["to_q.weight"].T
    )


def test_other_formats_are_mapped_too_and_no_file_is_written_to():
    np.save("big.npy", np.arange(3000, dtype=">f4"))
    before = Path("big.npy").read_bytes()
    (values,) = load_both_ways("big.npy").values()
    assert values.tolist() == list(range(3000))
    values.zero_()
    assert Path("big.npy").read_bytes() == before

    np.savez_compressed("deflated.npz", x=np.arange(3000.0))
    assert not mapped_in(load_both_ways("deflated.npz"), "deflated.npz")
    weightcast.save({"to_q.weight": randn(64, 64)}, "q.gguf", type="q8_0")
    packed = weightcast.load("q.gguf", "torch", packed=True, mmap=True)
    assert mapped_in(packed, "q.gguf") == {"to_q.weight"}
    assert torch.equal(packed["to_q.weight"].dequantize(), load("q.gguf")["to_q.weight"])


def test_tensors_that_share_bytes_in_the_file_do_not_in_memory():
    whole = randn(8, 4)
    torch.save({"whole": whole, "flat": whole.view(-1), "part": whole[2:]}, "in.pt")
    views = load_both_ways("in.pt")
    views["whole"].zero_()
    assert torch.equal(views["part"], whole[2:])
    assert torch.equal(views["flat"], whole.view(-1))


def test_the_mapping_is_of_the_file_that_was_opened_and_lasts_as_long_as_a_tensor():
    path = save(TENSORS, "in.safetensors")
    model, views = weightcast.open(path), weightcast.load(path, "torch", mmap=True)
    other = {name: each + 1 for name, each in TENSORS.items()}
    os.replace(save(other, "other.safetensors"), path)
    assert_same(weightcast.load(model, "torch", mmap=True), TENSORS)
    kept = views["ids"]
    del views
    gc.collect()
    assert (mapped_in({"ids": kept}, path), kept.tolist()) == ({"ids"}, [0, 1, 2])
    del kept
    assert str(Path(path).resolve()) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("spoil", [lambda path: os.truncate(path, 64), Path.touch])
def test_a_file_that_changed_since_its_header_was_read_is_not_mapped(spoil):
    path = Path(save(TENSORS, "in.safetensors"))
    os.utime(path, (0, 0))
    model = weightcast.open(path)
    spoil(path)
    with pytest.raises(weightcast.IoError, match="changed while"):
        weightcast.load(model, mmap=True)


def test_a_member_of_an_archive_is_mapped_at_its_own_place():
    torch.save(TENSORS, "in.pt")
    views = weightcast.load(weightcast.open("in.pt"), "torch", mmap=True)
    assert_same(views, torch.load("in.pt"))
    assert mapped_in(views, "in.pt") == set(TENSORS)
