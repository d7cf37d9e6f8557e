import re
from pathlib import Path

import numpy as np
import pytest
import torch

from support import models
from support.command import convert, dtypes, refused, run
from support.importance import write_imatrix
from support.libraries import assert_same, load, randn, relative_error, save
from support.weights import IQ4_TYPES


@pytest.fixture
def weights():
    layers = {f"layers.{i}.fc1.weight": randn(24, 512, seed=i) for i in range(8)}
    others = {"short.weight": randn(41, 96), "odd.weight": randn(40, 50), "odd.bias": randn(40)}
    save(layers | others, "in.safetensors")
    return layers | others


def written_bytes():
    return sum(path.stat().st_size for path in Path().glob("out*"))


def smallest_size(*options):
    error = refused("convert", "in.safetensors", "out.gguf", "--size", "1KB", *options)
    return int(re.search(r"the smallest that can is --size (\d+)", error)[1])


@pytest.mark.usefixtures("weights")
def test_the_smallest_size_that_a_refusal_names_is_exact():
    smallest = smallest_size()
    refused("convert", "in.safetensors", "out.gguf", "--size", smallest - 1)
    convert("in.safetensors", "out.gguf", "--size", smallest)
    assert written_bytes() == smallest


def test_more_room_is_used_and_gives_less_error_until_none_is_left(weights):
    errors = []
    for size in (45_000, 60_000, 75_000, 90_000, 110_000):
        convert("in.safetensors", "out.gguf", "--size", size)
        assert 0.96 * size < written_bytes() <= size
        decoded = load("out.gguf")
        errors.append(sum(relative_error(decoded[name], weights[name]) ** 2 for name in weights))
    assert (np.diff(errors) < 0).all()
    convert("in.safetensors", "out.gguf", "--size", "1GB", "--exclude", "odd.weight")
    del weights["odd.weight"]
    assert_same(load("out.gguf"), weights)


@pytest.mark.usefixtures("weights")
def test_the_headers_of_further_shards_count():
    for size in range(60_000, 100_000, 4_999):
        convert("in.safetensors", "out.gguf", "--size", size, "--shard-size", "12KB")
        assert len(list(Path().glob("out*"))) > 4
        assert written_bytes() <= size


@pytest.mark.usefixtures("weights")
def test_rules_hold_and_the_threads_change_nothing():
    files = []
    for threads in (1, 3):
        options = ["--rule", "layers.3=keep", "--rule", "layers.4=q5_0", "--threads", threads]
        convert("in.safetensors", "out.gguf", "--size", "110KB", *options)
        files.append(Path("out.gguf").read_bytes())
    assert files[0] == files[1]
    assert written_bytes() <= 110_000
    types = dtypes("out.gguf")
    assert (types["layers.3.fc1.weight"], types["layers.4.fc1.weight"]) == ("F32", "Q5_0")


def test_bits_go_where_the_measurements_and_the_importance_say():
    pruned = randn(32, 512) * (torch.arange(512) < 256)
    coarse = torch.where(torch.arange(512) < 256, randn(32, 512), 100 * randn(32, 512).sign())
    save({"zero.weight": 0 * pruned, "a.weight": pruned, "b.weight": coarse}, "in.safetensors")
    size = smallest_size() + 8_000

    def sizes(*options):
        summary = convert("in.safetensors", "out.gguf", "--size", size, *options)
        return {entry["name"]: entry["bytes"] for entry in summary["tensors"]}

    # The large half of b is exact in any type, and hides the error of the other half.
    plain = sizes()
    assert plain["a.weight"] > plain["b.weight"] >= plain["zero.weight"]
    write_imatrix("im.gguf", {"b.weight": (np.arange(512) < 256).astype(np.float32)})
    assert sizes("--imatrix", "im.gguf")["b.weight"] > plain["b.weight"]


def test_a_denoiser_keeps_its_sensitive_layers_and_to_what_its_programs_load():
    models.flux(num_layers=1, num_single_layers=1).save_pretrained("flux")
    fixed = convert("flux", "fixed.gguf", "--type", "q4_1")
    fitted = convert("flux", "out.gguf", "--size", fixed["bytes"])
    assert fitted["loads_in"] == fixed["loads_in"]
    types = dtypes("out.gguf")
    assert types["img_in.weight"] == "F16"
    assert not set(types.values()) & set(IQ4_TYPES)
    convert("flux", "out.gguf", "--size", fixed["bytes"], "--for", "comfyui")
    run("verify", "out.gguf", "--for", "comfyui")


@pytest.mark.usefixtures("weights")
def test_a_quantized_model_that_fits_is_not_quantized_again():
    convert("in.safetensors", "first.gguf", "--type", "q4_0")
    convert("first.gguf", "out.gguf", "--size", "1GB")
    run("diff", "first.gguf", "out.gguf")


@pytest.mark.usefixtures("weights")
def test_mistakes_are_named():
    command = ("convert", "in.safetensors")
    assert "leave out --type" in refused(*command, "out.gguf", "--size=1GB", "--type=q4_k")
    assert "write a .gguf" in refused(*command, "out.pt", "--size=1GB")
    assert "is not a size" in refused(*command, "out.gguf", "--size=large")
    damaged = randn(8, 512)
    damaged[3, 7] = torch.nan
    save({"a.weight": damaged}, "nan.safetensors")
    assert "element 1543 is NaN" in refused("convert", "nan.safetensors", "x.gguf", "--size=3KB")
