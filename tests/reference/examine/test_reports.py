"""inspect, diff and verify."""

import hashlib
from pathlib import Path

import pytest
import torch

from support.command import convert, report, run, tensors
from support.libraries import load, randn, raw_bytes, relative_error, save


def blocks():
    weights = {
        f"unet.blocks.{i}.proj.weight": randn(8, 256 if i != 4 else 512, seed=i) for i in range(12)
    }
    return weights | {"vae.steps": torch.arange(3)}


def test_inspect_counts_and_hashes():
    weights = blocks()
    described = report("inspect", save(weights, "in.safetensors"), "--hash")
    assert (described["format"], described["parameters"], described["bytes"]) == (
        "safetensors",
        13 * 2048 + 3,
        13 * 8192 + 24,
    )
    assert described["types"]["I64"] == {"tensors": 1, "parameters": 3, "bytes": 24}
    hashes = {entry["name"]: entry["sha256"] for entry in described["tensors"]}
    assert hashes == {
        name: hashlib.sha256(raw_bytes(tensor)).hexdigest() for name, tensor in weights.items()
    }
    assert report("inspect", "in.safetensors", "--prefix", "vae.")["parameters"] == 3


def test_the_tree_folds_repeated_blocks():
    text = run("inspect", save(blocks(), "in.safetensors")).stdout
    assert [" ".join(line.split()) for line in text.split("\n\n")[-1].splitlines()] == [
        "unet.blocks.",
        "{0-3,5-11}.proj.weight F32 [8, 256] x11",
        "4.proj.weight F32 [8, 512]",
        "vae.steps I64 [3]",
    ]


def test_stats_count_what_is_not_finite_and_describe_the_rest():
    finite = randn(300_000).double() + 1e6
    odd = torch.tensor([torch.nan, torch.inf, -torch.inf])
    save({"x": torch.cat([finite[:7], odd, finite[7:]]), "none": odd.half()}, "in.safetensors")
    described = tensors("in.safetensors", "--stats")
    expected = {
        "min": finite.min(),
        "max": finite.max(),
        "mean": finite.mean(),
        "std": finite.std(correction=0),
    }
    assert described["x"]["stats"] == pytest.approx(
        {key: value.item() for key, value in expected.items()} | {"nan": 1, "inf": 2}, rel=1e-9
    )
    assert described["none"]["stats"]["mean"] is None
    assert (
        "2 NaNs and 4 infinite values in all" in run("inspect", "in.safetensors", "--stats").stdout
    )
    assert "tensor 'x': 1 NaN" in run("verify", "in.safetensors", status=1).stdout


def test_names_from_files_cannot_drive_the_terminal():
    save({"evil\x1b[2J\x9b": torch.tensor([torch.nan])}, "in.safetensors")
    for arguments, status in [(["inspect"], 0), (["inspect", "--hash"], 0), (["verify"], 1)]:
        text = run(*arguments, "in.safetensors", status=status).stdout
        assert r"evil\x1b[2J\xc2\x9b" in text


def test_diff_measures_across_formats_and_lists_the_worst_first():
    weights = blocks()
    convert(save(weights, "a.pt"), "b.gguf", "--type", "q8_0", "--rule", r"\.7\.=q2_k")
    result = report("diff", "a.pt", "b.gguf", status=1)
    decoded = load("b.gguf")
    errors = [entry["relative_error"] for entry in result["tensors"]]
    assert errors == sorted(errors, reverse=True)
    for entry in result["tensors"]:
        a, b = weights[entry["name"]], decoded[entry["name"]]
        assert entry["relative_error"] == pytest.approx(relative_error(b, a))
        assert entry["max_error"] == pytest.approx((a - b).abs().max().item())
    text = run(
        "diff", "a.pt", "b.gguf", "--tolerance", 0.1, "--top", 1, status=1
    ).stdout.splitlines()
    assert text[1].startswith("unet.blocks.7.")
    assert text[2] == "... and 11 more"
    run("diff", "a.pt", "b.gguf", "--tolerance", 0.5)


def test_equal_values_match_whatever_their_type():
    values = torch.tensor([1, torch.nan, -torch.inf, 0])
    run("diff", save({"x": values.bfloat16()}, "a.pt"), save({"x": values.double()}, "b.npz"))


@pytest.mark.parametrize(
    ("a", "b", "sign"),
    [
        ({"x": torch.ones(2), "y": torch.ones(2)}, {"x": torch.ones(2)}, "missing from b.pt:\n  y"),
        ({"x": torch.ones(2)}, {"x": torch.ones(2), "y": torch.ones(2)}, "missing from a.pt:\n  y"),
        ({"x": torch.ones(2, 3)}, {"x": torch.ones(3, 2)}, "shape [2, 3] against [3, 2]"),
        ({"x": torch.ones(2)}, {"x": torch.tensor([1, torch.nan])}, "NaN or infinity"),
        ({"x": torch.zeros(2)}, {"x": torch.full((2,), 1e-30)}, "inf%"),
        ({"x": torch.tensor([2**60])}, {"x": torch.tensor([2**60 + 1])}, "1 different"),
    ],
)
def test_no_tolerance_hides_these(a, b, sign):
    assert (
        sign in run("diff", save(a, "a.pt"), save(b, "b.pt"), "--tolerance", 100, status=1).stdout
    )


@pytest.mark.parametrize("name", ["in.pt", "in.npz"])
def test_verify_finds_a_flipped_bit_by_its_crc(name):
    weights = {"w": randn(1000)}
    assert report("verify", save(weights, name)) == {
        "ok": True,
        "findings": [],
        "notes": [],
        "guesses": [],
        "modules": 0,
        "loaded_modules": 0,
        "tensors": 1,
        "bytes": 4000,
    }
    data = bytearray(Path(name).read_bytes())
    data[data.index(raw_bytes(weights["w"]))] ^= 1
    Path(name).write_bytes(data)
    [finding] = report("verify", name, status=1)["findings"]
    assert "CRC" in finding
