"""A zip member that fails its CRC stops every job that uses its values, and no other."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import weightcast
from support.command import convert, refused, report, run
from support.libraries import assert_same, load, randn, raw_bytes, read, save

BIG = randn(512, 512)
SMALL = randn(4, 4, seed=1)


def flip(path, found):
    """Changes the last bit of the first of those bytes, as a bad disk would."""
    data = bytearray(Path(path).read_bytes())
    data[data.index(found)] ^= 1
    Path(path).write_bytes(data)
    assert zipfile.ZipFile(path).testzip() is not None
    return path


def damaged(tensors, path, among=BIG):
    return flip(save(tensors, path), raw_bytes(among.flatten()[-4:]))


def deflated(path):
    """At level 0, where a changed byte still inflates."""
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=0) as new:
        for name, data in members.items():
            new.writestr(name, data)
    return path


@pytest.mark.parametrize("name", ["in.pt", "in.npz"])
@pytest.mark.parametrize("pack", [str, deflated])
def test_every_use_of_the_values_stops(name, pack):
    tensors = {"fc.weight": BIG, "other": SMALL}
    flip(pack(save(tensors, name)), raw_bytes(BIG[-1, -4:]))
    for line in [
        ["convert", name, "out.safetensors"],
        ["convert", name, "out.gguf", "--type", "q8_0"],
        ["convert", name, "out.gguf", "--size", "200KB"],
        ["convert", name, "out.pdparams", "--linear", "fc.*"],
        ["diff", save(tensors, "good.safetensors"), name],
        ["inspect", name, "--hash"],
    ]:
        assert f"of {name} is damaged" in refused(*line), line
    for mmap in [False, True]:
        with pytest.raises(weightcast.FormatError, match="CRC"):
            weightcast.load(name, mmap=mmap)
    assert len(report("inspect", name)["tensors"]) == 2
    convert(name, "rest.safetensors", "--exclude", "fc.*")
    assert_same(load("rest.safetensors"), {"other": SMALL})


@pytest.mark.parametrize("view", [BIG[:2], BIG[:300].T, BIG[::2, ::3], BIG[5, 5]])
def test_a_view_is_checked_with_the_rest_of_its_storage(view):
    torch.save({"view": view}, "in.pt")
    assert_same(read("in.pt"), {"view": view})
    flip("in.pt", raw_bytes(BIG[-1, -4:]))
    assert "CRC" in refused("convert", "in.pt", "out.safetensors")
    with pytest.raises(weightcast.FormatError, match="CRC"):
        weightcast.load("in.pt")


def test_a_damaged_lora_is_neither_merged_nor_rewritten():
    up = randn(512, 2, seed=2)
    lora = damaged({"fc.lora_up.weight": up, "fc.lora_down.weight": BIG[:2].clone()}, "l.pt", up)
    base = save({"fc.weight": BIG}, "base.safetensors")
    assert "CRC" in refused("convert", base, "out.safetensors", "--lora", lora)
    assert "CRC" in refused("lora", "resize", lora, "out.safetensors", "--rank", 1)


@pytest.mark.parametrize("pack", [str, deflated])
def test_a_changed_name_in_the_pickle_is_found(pack):
    flip(pack(save({"tensor_name": SMALL}, "in.pt")), b"tensor_name")
    assert "data.pkl' of in.pt is damaged" in refused("convert", "in.pt", "out.safetensors")


@pytest.mark.parametrize("found", [b"f4'", b"1,)"])
def test_a_changed_header_of_an_array_is_found(found):
    np.savez("in.npz", a=np.ones(1, np.float32))
    data = Path("in.npz").read_bytes()
    Path("in.npz").write_bytes(data.replace(found, {b"f4'": b"i4'", b"1,)": b"0,)"}[found]))
    assert "CRC" in refused("convert", "in.npz", "out.safetensors")


@pytest.mark.parametrize("options", [[], ["--no-cache"]])
def test_damage_that_was_uploaded_is_found(hub, options):
    hub.add("ada/m", {"m.pt": Path(damaged({"w": BIG}, "in.pt")).read_bytes()})
    assert "CRC" in run("convert", "hf://ada/m", "out.gguf", *options, status=2).stderr
    assert not Path("out.gguf").exists()


def test_files_that_torch_saved_without_crcs_open():
    torch.serialization.set_crc32_options(False)
    try:
        torch.save({"w": BIG}, "in.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert zipfile.ZipFile("in.pt").testzip() is not None
    assert_same(read("in.pt"), {"w": BIG})
