"""A LoRA whose change is small beside the steps of the type that it is stored in."""

from pathlib import Path

import pytest
import torch

from support.adapters import pair
from support.command import convert, dtypes, refused
from support.libraries import assert_same, load, randn, read, relative_error, save

BLOCK_TYPES = ["q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl", "iq4_xs"]
BLOCK_TYPES += ["q6_k", "q5_k", "q4_k", "q3_k", "q2_k"]
WEIGHT = 0.02 * randn(512, 512, seed=7)


def prepared(kind, share):
    """The base's name, and a change of that share of the weight."""
    name = "base.gguf" if kind in BLOCK_TYPES else "base.safetensors"
    convert(save({"fc.weight": WEIGHT}, "full.safetensors"), name, "--type", kind)
    lora, change = pair("fc", 512, 512, size=(0.01 * share) ** 0.5)
    save(lora, "lora.safetensors")
    return name, change


def values_in(name):
    stored = load(name)
    return stored["fc.weight"].double() * stored.get("fc.scale_weight", 1)


def share_kept(after, before, change):
    return (((after - before) * change).sum() / change.square().sum()).item()


@pytest.mark.parametrize(
    ("kind", "share"),
    [(kind, 0.001 if kind == "q8_0" else 0.005) for kind in BLOCK_TYPES]
    + [("f8_e4m3", 0.01), ("f8_e5m2", 0.01), ("fp8_scaled", 0.005), ("bf16", 3e-4), ("f16", 3e-5)],
)
def test_the_change_is_kept_in_the_type_of_the_base(kind, share, monkeypatch):
    base, change = prepared(kind, share)
    out = f"out_{base}"
    summary = convert(base, out, "--lora", "lora.safetensors")
    assert dtypes(out) == dtypes(base)
    before, after = values_in(base), values_in(out)
    assert share_kept(after, before, change) == pytest.approx(1, abs=0.1)
    assert summary["survived"] == pytest.approx(share_kept(after, before, change), abs=0.06)
    error = relative_error(after, before + change)
    assert summary["relative_error"] == pytest.approx(error, rel=0.01)
    assert error < relative_error(before, WEIGHT)

    monkeypatch.setenv("WEIGHTCAST_ISA", "plain")
    convert(base, f"again_{base}", "--lora", "lora.safetensors", "--type", kind, "--threads", 1)
    assert Path(f"again_{base}").read_bytes() == Path(out).read_bytes()


@pytest.mark.parametrize("kind", ["q4_0", "q8_0"])
def test_floats_that_were_once_quantized_keep_it_too(kind):
    base, change = prepared("q4_0", 0.001)
    convert(base, "floats.safetensors", "--type", "f32")
    convert("floats.safetensors", "out.gguf", "--lora", "lora.safetensors", "--type", kind)
    kept = share_kept(values_in("out.gguf"), values_in(base), change)
    assert kept == pytest.approx(1, abs=0.15)


def test_a_change_that_survives_is_rounded_to_nearest():
    base, _ = prepared("bf16", 0.01)
    exact = read(base, "--lora", "lora.safetensors", "--type", "f32")["fc.weight"]
    assert_same(read(base, "--lora", "lora.safetensors"), {"fc.weight": exact.bfloat16()})


def test_a_change_too_small_to_move_any_code_is_refused_with_the_remedy():
    base, _ = prepared("q2_k", 1e-7)
    assert "--type" in refused("convert", base, "out.gguf", "--lora", "lora.safetensors")
    convert(base, "out.gguf", "--lora", "lora.safetensors", "--type", "f32")


def test_values_too_small_for_fp8_get_bf16():
    stored = {"tiny.weight": WEIGHT / 100, "usual.weight": WEIGHT, "zero": torch.zeros(())}
    expected = {name: each.to(torch.float8_e4m3fn) for name, each in stored.items()}
    expected["tiny.weight"] = stored["tiny.weight"].bfloat16()
    assert_same(read(save(stored, "in.safetensors"), "--type", "f8_e4m3"), expected)
