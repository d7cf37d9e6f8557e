import os
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from support.command import COMMAND, convert, dtypes, peak_mib, refused, report, run
from support.libraries import (
    assert_same,
    gguf_fields,
    gguf_tensors,
    load,
    randn,
    read,
    relative_error,
    save,
    write_gguf,
)
from support.weights import DIRECT_TYPES, IQ4_TYPES, K_TYPES, distributions, edge_cases


@pytest.mark.parametrize("dtype", DIRECT_TYPES)
def test_direct_types_are_byte_identical_to_the_gguf_package(dtype):
    weights = distributions() | edge_cases()
    save_file(weights, "in.safetensors")
    convert("in.safetensors", "out.gguf", "--type", dtype)
    written = gguf_tensors("out.gguf")
    for name, array in weights.items():
        with np.errstate(all="ignore"):
            expected = gguf.quantize(array, gguf.GGMLQuantizationType[dtype])
        assert np.array_equal(written[name].data, expected), name


@pytest.mark.parametrize("dtype", DIRECT_TYPES + K_TYPES + IQ4_TYPES)
def test_the_gguf_package_decodes_what_we_write_as_we_do(dtype):
    weights = distributions() | edge_cases()
    save_file(weights, "in.safetensors")
    summary = convert("in.safetensors", "out.gguf", "--type", dtype.lower())
    assert {tensor.tensor_type.name for tensor in gguf_tensors("out.gguf").values()} == {dtype}
    theirs = load("out.gguf")
    assert_same(read("out.gguf", "--type", "f32"), theirs)
    reported = {entry["name"]: entry["relative_error"] for entry in summary["tensors"]}
    for name in distributions():
        assert reported[name] == pytest.approx(relative_error(theirs[name], weights[name]))


def decodable_types():
    return [kind for kind in gguf.quants._type_traits if kind.name != "BF16"]


@pytest.mark.parametrize("kind", decodable_types(), ids=lambda kind: kind.name)
def test_any_bytes_of_any_type_decode_as_in_the_gguf_package(kind):
    packed = np.random.default_rng(0).integers(
        0, 256, (700, 3 * gguf.GGML_QUANT_SIZES[kind][1]), np.uint8
    )
    write_gguf("in.gguf", {"w": (packed, kind)})
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(packed, kind)
    assert np.isfinite(expected).mean() > 0.8
    np.testing.assert_array_equal(read("in.gguf", "--type", "f32")["w"].numpy(), expected)
    convert("in.gguf", "copy.gguf")
    assert np.array_equal(gguf_tensors("copy.gguf")["w"].data, packed)


def test_every_instruction_set_and_thread_count_writes_the_same_file():
    listing = subprocess.run(
        [COMMAND, "--version"],
        env={"WEIGHTCAST_ISA": "?"},
        capture_output=True,
        text=True,
        check=False,
    )
    sets = listing.stderr.strip().split("offers: ")[1].split(", ")
    assert "plain" in sets[1:]
    types = [*DIRECT_TYPES, *K_TYPES, "F16", "BF16"]
    save(
        {f"{dtype}.weight": randn(601, 512, seed=index) for index, dtype in enumerate(types)},
        "in.safetensors",
    )
    rules = [f"--rule=^{dtype}={dtype}" for dtype in types]
    files = set()
    for threads, name in enumerate(sets, start=1):
        run(
            "convert",
            "in.safetensors",
            f"{name}.gguf",
            *rules,
            "--threads",
            threads,
            env={**os.environ, "WEIGHTCAST_ISA": name},
        )
        files.add(Path(f"{name}.gguf").read_bytes())
    assert len(files) == 1


def test_only_large_matrices_of_layers_are_quantized():
    shapes = {
        "proj.weight": ((8, 256), "Q4_K"),
        "proj.bias": ((2048,), "F32"),
        "small.weight": ((4, 256), "F32"),
        "layer_norm.weight": ((8, 256), "F32"),
        "norm1.linear.weight": ((8, 256), "Q4_K"),
        "attn.bias": ((8, 256), "F32"),
        "scale_shift_table": ((6, 256), "F32"),
        "position_embedding.weight": ((77, 256), "F32"),
        "attn.in_proj_weight": ((24, 256), "F32"),
        "blk.0.ssm_conv1d.weight": ((512, 4), "F32"),
        "conv.weight": ((32, 32, 3, 3), "F16"),
    }
    save({name: randn(*shape).bfloat16() for name, (shape, _) in shapes.items()}, "in.safetensors")
    convert("in.safetensors", "out.gguf", "--type", "q4_k")
    assert dtypes("out.gguf") == {name: dtype for name, (_, dtype) in shapes.items()}
    convert("in.safetensors", "out.gguf", "--type", "f16")
    halved = {name for name, dtype in dtypes("out.gguf").items() if dtype == "F16"}
    assert halved == {"proj.weight", "small.weight", "norm1.linear.weight", "conv.weight"}


@pytest.mark.parametrize(
    ("asked", "fallback"),
    [
        ("q2_k", "Q4_0"),
        ("q3_k", "Q4_0"),
        ("q4_k", "Q5_0"),
        ("q5_k", "Q5_1"),
        ("q6_k", "Q8_0"),
        ("q8_0", "Q8_0"),
    ],
)
def test_rows_that_do_not_fit_go_down_the_ladder(asked, fallback):
    huge = randn(64, 50) * 1e6
    save(
        {"a.weight": randn(8, 320), "b.weight": randn(64, 50), "huge.weight": huge},
        "in.safetensors",
    )
    summary = convert("in.safetensors", "out.gguf", "--type", asked)
    assert dtypes("out.gguf") == {"a.weight": fallback, "b.weight": "F16", "huge.weight": "F32"}
    assert torch.equal(load("out.gguf")["huge.weight"], huge)
    assert "rows do not fill" in summary["notes"][-1]


LAYERS = [
    "attn.to_q",
    "attn.to_v",
    "attn.qkv",
    "attn.to_out.0",
    "ff.net.2",
    "embed_tokens",
    "lm_head",
]


@pytest.mark.parametrize(
    ("mix", "bits"),
    [("q3_k_s", "3333336"), ("q3_k_m", "3444436"), ("q3_k_l", "3545536"), ("q4_k_s", "4544546"),
     ("Q4_K_M", "4654646"), ("q5_k_s", "5555556"), ("q5_k_m", "5665656")],
)  # fmt: skip
def test_mixes_give_sensitive_weights_more_bits(mix, bits):
    save({f"{layer}.weight": randn(8, 256) for layer in LAYERS}, "in.safetensors")
    convert("in.safetensors", "out.gguf", "--type", mix)
    assert dtypes("out.gguf") == {
        f"{layer}.weight": f"Q{n}_K" for layer, n in zip(LAYERS, bits, strict=True)
    }
    assert (
        gguf_fields("out.gguf")["general.file_type"] == gguf.LlamaFileType[f"MOSTLY_{mix.upper()}"]
    )


def test_an_embedding_that_is_also_the_head_is_treated_as_one():
    shared = randn(8, 256)
    convert(
        save({"shared.weight": shared, "lm_head.weight": shared}, "in.pt"),
        "out.gguf",
        "--type",
        "q4_k_m",
    )
    assert set(dtypes("out.gguf").values()) == {"Q6_K"}


def test_the_first_matching_rule_wins_but_spares_norms():
    names = ["a.0.weight", "a.1.weight", "b.0.weight", "c.0.weight", "a.table"]
    save({name: randn(8, 256) for name in names} | {"a.norm.weight": randn(2048)}, "in.safetensors")
    rules = [r"a\.1=keep", "^a=Q8_0", "^b{1,2}=bf16", "typo=f16"]
    result = run(
        "convert",
        "in.safetensors",
        "out.gguf",
        "--type",
        "q4_k",
        *(f"--rule={rule}" for rule in rules),
    )
    written = dtypes("out.gguf")
    assert [written[name] for name in names] == ["Q8_0", "F32", "BF16", "Q4_K", "Q8_0"]
    assert written["a.norm.weight"] == "F32"
    assert "--rule 'typo' matches no tensor" in result.stderr


def test_a_rule_that_narrows_a_norm_is_obeyed_with_a_warning():
    result = run(
        "convert", save({"attn_norm.weight": randn(8)}, "in.pt"), "out.gguf", "--rule=attn=f16"
    )
    assert "--rule narrows 'attn_norm.weight'" in result.stderr
    assert dtypes("out.gguf") == {"attn_norm.weight": "F16"}


def test_a_dry_run_predicts_the_file_and_writes_nothing():
    save({"a.weight": randn(8, 320), "a.bias": randn(8)}, "in.safetensors")
    arguments = ["convert", "in.safetensors", "out.gguf", "--type", "q4_k"]
    assert "rows of 320 do not fit Q4_K" in run(*arguments, "--dry-run").stdout
    plan = report(*arguments, "--dry-run")
    assert os.listdir() == ["in.safetensors"]
    run(*arguments)
    assert plan["bytes"] == Path("out.gguf").stat().st_size
    written = gguf_tensors("out.gguf")
    for entry in plan["tensors"]:
        assert (entry["dtype"], entry["offset"]) == (
            written[entry["name"]].tensor_type.name,
            written[entry["name"]].data_offset,
        )


def test_quantized_weights_leave_gguf_only_with_a_type():
    convert(save({"a.weight": randn(8, 256)}, "in.safetensors"), "q.gguf", "--type", "q4_k")
    assert "--type f32" in refused("convert", "q.gguf", "out.safetensors")
    assert "write gguf" in refused("convert", "in.safetensors", "out.safetensors", "--type", "q4_k")
    assert "second time" in convert("q.gguf", "again.gguf", "--type", "q2_k")["notes"][-1]
    assert gguf_fields("again.gguf")["general.file_type"] == gguf.LlamaFileType.MOSTLY_Q2_K


def test_memory_does_not_follow_the_size_of_a_tensor():
    save({"big.weight": torch.ones(16384, 4096)}, "in.safetensors")
    assert peak_mib("convert", "in.safetensors", "out.gguf", "--type", "q4_k", "--threads", 2) < 48


def test_nan_in_a_tensor_that_is_not_quantized_is_named():
    save({"conv.weight": torch.full((8, 8, 5, 5), torch.nan), "a.weight": randn(8, 256)}, "in.pt")
    assert "'conv.weight' holds NaN" in run("convert", "in.pt", "out.gguf", "--type", "q4_k").stderr


@pytest.mark.parametrize("options", [["--rule", ".=q8_0"], ["--set", "general.file_type=7"]])
def test_the_file_type_is_not_the_mix_s_when_that_was_overruled(options):
    convert(save({"a.weight": randn(8, 256)}, "in.pt"), "out.gguf", "--type", "q4_k_m", *options)
    assert gguf_fields("out.gguf")["general.file_type"] == gguf.LlamaFileType.MOSTLY_Q8_0
