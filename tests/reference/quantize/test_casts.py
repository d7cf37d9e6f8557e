import numpy as np
import pytest
import torch

from support.command import convert, refused, run
from support.libraries import TORCH_TYPES, assert_same, load, randn, read, save

FLOATS = ["F64", "F32", "F16", "BF16", "F8_E4M3", "F8_E5M2"]


def hard_values(dtype):
    """Every value of a short type; for a long one, the ties of shorter ones, and beside them."""
    if dtype.itemsize <= 2:
        return (
            torch.arange(256**dtype.itemsize)
            .to([torch.uint8, torch.int16][dtype.itemsize - 1])
            .view(dtype)
        )
    tops = np.arange(1 << 20, dtype=np.uint32)[:, None] << 12
    return torch.from_numpy((tops | np.uint32([0, 1, 0xFFF])).view(np.float32).ravel()).to(dtype)


@pytest.mark.parametrize("target", FLOATS)
@pytest.mark.parametrize("source", [*FLOATS, "F8_E4M3FNUZ", "F8_E5M2FNUZ"])
def test_casts_agree_with_torch(source, target):
    values = hard_values(TORCH_TYPES[source])
    expected = values.float().to(TORCH_TYPES[target])
    is_nan = values.float().isnan()
    fits = expected.float().isfinite() | (expected.float() == values.float())
    cast = read(
        save({"x": values[fits], "nan": values[is_nan]}, "in.safetensors"), "--type", target
    )
    assert_same({"x": cast["x"]}, {"x": expected[fits]})
    assert cast["nan"].float().isnan().all()


def test_doubles_round_as_numpy_rounds_them():
    halves = np.arange(0x7BFF, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = (halves[:-1] + halves[1:]) / 2
    values = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    cast = read(save({"x": torch.from_numpy(values)}, "in.safetensors"), "--type", "f16")
    assert_same(cast, {"x": torch.from_numpy(values.astype(np.float16))})


def test_overflow_is_refused_by_name():
    save({"fine": torch.ones(3), "big": torch.tensor([1, 70000.0])}, "in.safetensors")
    error = refused("convert", "in.safetensors", "out.safetensors", "--type", "f16")
    assert all(
        part in error for part in ["in.safetensors", "'big'", "overflow", "70000", "--clamp"]
    )


@pytest.mark.parametrize(
    ("clamp", "limit"),
    [(["--clamp"], 65504), (["--clamp", "32768"], 32768), (["--clamp=100"], 100)],
)
def test_clamp_saturates_and_says_so(clamp, limit):
    values = torch.tensor([1, 70000.0, -1e30, 40000])
    save({"big": values}, "in.safetensors")
    result = run("convert", *clamp, "in.safetensors", "out.safetensors", "--type", "F16")
    assert_same(load("out.safetensors"), {"big": values.clamp(-limit, limit).half()})
    assert f"clamped {(values.abs() > limit).sum()} values in 'big'" in result.stderr


def test_a_limit_applies_without_a_change_of_type():
    save({"x": torch.tensor([1, 40000.0]).half()}, "in.safetensors")
    assert read("in.safetensors", "--type", "f16", "--clamp", "32768")["x"].tolist() == [1, 32768]


def test_a_bare_clamp_repairs_infinities_without_a_change_of_type():
    save({"x": torch.tensor([1, -torch.inf]).half()}, "in.safetensors")
    assert read("in.safetensors", "--clamp")["x"].tolist() == [1, -65504]
    assert read("in.safetensors", "--clamp", "--rule", "x=keep")["x"].tolist() == [1, -torch.inf]


def test_underflow_is_reported():
    save({"tiny": randn(64) * 1e-4, "usual": randn(64)}, "in.safetensors")
    result = run(
        "convert",
        "in.safetensors",
        "out.safetensors",
        "--type",
        "f8_e5m2",
        "--rule",
        "tiny=f8_e4m3",
        "--quiet",
    )
    assert "underflow: the values of 'tiny' are" in result.stderr


def test_integers_are_never_cast_or_quantized():
    integers = {"ids.weight": torch.arange(8192).reshape(32, 256) + 2**60}
    save({**integers, "a.weight": randn(32, 256)}, "in.safetensors")
    for output, dtype in [("out.safetensors", "f16"), ("out.gguf", "q4_k")]:
        convert("in.safetensors", output, "--type", dtype, "--clamp", "5")
        assert_same({"ids.weight": load(output)["ids.weight"]}, integers)
