"""Several types in one pass: the files of separate commands, from one read of the weights."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import ModelCard

import weightcast
from support import models
from support.adapters import pair
from support.command import convert, peak_mib, refused, report, run
from support.hub_fixtures import MIB, weights
from support.libraries import save

RECORDS = "measured-errors.json"


@pytest.fixture
def flux():
    """Flux in diffusers' names, whose q, k and v are joined for ComfyUI, and a LoRA on one."""
    model = models.flux(
        num_layers=2, num_single_layers=2, attention_head_dim=128, axes_dims_rope=(16, 56, 56)
    )
    save(models.weights_of(model.bfloat16()), "flux.safetensors")
    lora, _ = pair("lora_unet_double_blocks_1_img_attn_qkv", 768, 256, alpha=2.0, size=0.3)
    save(lora, "style.safetensors")
    return "flux.safetensors"


@pytest.fixture
def plain():
    Path("m.safetensors").write_bytes(weights(64, ["a.weight", "b.weight"]))
    return "m.safetensors"


@pytest.mark.parametrize("options", [[], ["--lora", "style.safetensors", "--for", "comfyui"]])
def test_each_file_is_what_its_own_command_writes(flux, options):
    extensions = {"Q8_0": "gguf", "q4_k_m": "gguf"}
    types = [*extensions, "f16", "fp8_scaled", "int8_convrot", "nvfp4"]
    outputs = convert(flux, "out/flux.1-{type}", "--type", ",".join(types), *options)["outputs"]
    names = [f"flux.1-{each}.{extensions.get(each, 'safetensors')}" for each in types]
    assert sorted(os.listdir("out")) == sorted([*names, RECORDS])
    for each, name, output in zip(types, names, outputs, strict=True):
        alone = convert(flux, name, "--type", each, *options)
        assert Path("out", name).read_bytes() == Path(name).read_bytes(), name
        assert (output["type"], output["output"]) == (each, f"out/{name}")
        assert output["relative_error"] == pytest.approx(alone["relative_error"], rel=1e-6)
        assert output["survived"] == pytest.approx(alone["survived"], abs=0.05)


def test_a_release_from_the_hub_fetches_each_byte_once(hub):
    # The first tensor is larger than what a stream keeps in memory, and FP8 reads it twice.
    values = np.tile(np.random.default_rng(0).standard_normal((64, 1024), np.float32), (512, 1))
    data = safetensors.numpy.save({"blocks.0.weight": values, "blocks.1.weight": values[:8192]})
    hub.add("ada/m", {"model.safetensors": data})
    save(pair("blocks.0", 32768, 1024, alpha=4.0, size=0.3)[0], "l.safetensors")
    options = ["--type", "q8_0,fp8,int8_convrot", "--lora", "l.safetensors", "--threads", 3]
    assert peak_mib("convert", "ada/m", "out/m-{type}", *options, "--no-cache") < 300
    assert len(data) <= hub.sent("download") < len(data) + MIB

    Path("m.safetensors").write_bytes(data)
    convert("m.safetensors", "local.gguf", "--type", "q8_0", "--lora", "l.safetensors")
    assert Path("out/m-q8_0.gguf").read_bytes() == Path("local.gguf").read_bytes()


def test_a_dry_run_writes_nothing_and_knows_the_sizes(plain):
    arguments = [plain, "out/{type}-v1.5", "--type", "q8_0, bf16"]
    printed = run("convert", *arguments, "--dry-run").stdout
    assert re.findall(r"would write (\S+):", printed) == [
        "out/q8_0-v1.5.gguf",
        "out/bf16-v1.5.safetensors",
    ]
    planned = convert(*arguments, "--dry-run")["outputs"]
    assert os.listdir() == [plain]
    summary = run("convert", *arguments).stdout
    for each in planned:
        assert os.path.getsize(each["output"]) == each["bytes"]
        assert re.search(rf"{each['output']} +{each['type']} .* 0\.\d+%", summary)


def test_the_set_appears_whole_or_not_at_all(plain):
    safetensors.numpy.save_file({"a.weight": np.full((64, 256), 1e6, "f4")}, "big.safetensors")
    assert "overflow" in refused("convert", "big.safetensors", "out/{type}", "--type", "bf16,f16")
    assert not Path("out").exists()

    Path("m-q4_0.gguf").write_text("old")
    arguments = [plain, "m-{type}.gguf", "--type", "q8_0,q4_0"]
    assert "m-q4_0.gguf already exists" in refused("convert", *arguments)
    assert not Path("m-q8_0.gguf").exists()
    convert(*arguments, "--force")
    assert Path("m-q4_0.gguf").read_bytes()[:4] == b"GGUF"


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("m.gguf", ["--type", "q8_0,q4_0"], "put {type} in the file's name"),
        ("{type}/m.gguf", ["--type", "q8_0,q4_0"], "not in its folder's"),
        ("m-{type}.gguf", [], "needs --type"),
        ("m-{type}.gguf", ["--type", "q8_0,Q8_0"], "twice"),
        ("m-{type}.gguf", ["--type", "q8_0,"], "empty"),
        ("m-{type}.gguf", ["--type", "q8_0,int8_convrot"], "gguf cannot hold"),
        ("m-{type}", ["--type", "q8_0,q9"], "'q9' is not a type"),
    ],
)
def test_refusals(plain, output, options, message):
    assert message in refused("convert", plain, output, *options)
    assert os.listdir() == [plain]


def test_python_takes_a_list_of_types(plain):
    result = weightcast.convert(plain, Path("py/m-{type}"), type=["q8_0", "bf16"])
    convert(plain, "sh/m-{type}", "--type", "q8_0,bf16")
    assert [each["format"] for each in result["outputs"]] == ["gguf", "safetensors"]
    for name in os.listdir("sh"):
        assert Path("py", name).read_bytes() == Path("sh", name).read_bytes()


def rows_of_card(folder):
    text = ModelCard.load(report("card", folder)["path"]).text
    rows = [line.split(" | ") for line in text.splitlines() if line.startswith("| [")]
    return text, {row[0][3:].partition("]")[0]: row[1:] for row in rows}


def test_the_card_has_a_row_for_each_file(flux):
    outputs = convert(flux, "out/f-{type}", "--type", "q4_k_m,int8_convrot")["outputs"]
    outputs += convert(flux, "out/f-{type}.gguf", "--type", "q8_0")["outputs"]
    text, rows = rows_of_card("out")
    assert len(rows) == 3
    for each in outputs:
        kind, size, error, programs = rows[Path(each["output"]).name]
        assert (kind, error) == (each["type"], f"{100 * each['relative_error']:.2f}%")
        assert float(size.removesuffix(" MiB")) == pytest.approx(each["bytes"] / MIB, abs=0.06)
        assert "ComfyUI" in programs
    assert "a safetensors file in `ComfyUI/models/diffusion_models`" in text
    assert "ComfyUI-GGUF" in text
    assert "needs ComfyUI 0.27 or later" in text

    # A record follows its file's bytes, and not its name.
    os.rename("out/f-q8_0.gguf", "out/best.gguf")
    convert(flux, "out/f-q4_k_m.gguf", "--type", "q4_0", "--force")
    _, rows = rows_of_card("out")
    assert rows["best.gguf"][0] == "q8_0"
    assert (rows["f-q4_k_m.gguf"][0], rows["f-q4_k_m.gguf"][2]) == ("Q4_0", "not measured")


def test_another_programs_file_of_errors_is_left_alone(plain):
    Path(RECORDS).write_text('{"theirs": 1}')
    assert "another program's" in run("convert", plain, "m-{type}", "--type", "q8_0,f16").stderr
    assert json.loads(Path(RECORDS).read_text()) == {"theirs": 1}


def test_a_plan_shows_packed_weights_as_weights(plain):
    arguments = [plain, "m4.safetensors", "--type", "w4a8", "--dry-run"]
    planned = convert(*arguments)
    assert {each["encoding"] for each in planned["tensors"]} == {"W4A8"}
    assert planned["input_bytes"] == 2 * 64 * 256 * 4
    printed = run("convert", *arguments).stdout
    assert re.search(r"a\.weight +\[64, 256\] +F32 +W4A8", printed)
    assert f"{8 * planned['bytes'] / (2 * 64 * 256):.2f} bits per weight" in printed


def test_a_size_for_safetensors_mixes_the_native_formats(flux):
    ends = convert(flux, "{type}", "--type", "w4a8,int8_convrot")["outputs"]
    small, large = (each["bytes"] for each in ends)
    errors = [ends[0]["relative_error"]]
    for size in [(3 * small + large) // 4, (small + 3 * large) // 4]:
        made = convert(flux, "sized.safetensors", "--size", size, "--for", "comfyui", "--force")
        assert 0.98 * size < os.path.getsize("sized.safetensors") <= size
        errors.append(made["relative_error"])
    assert errors[0] > errors[1] > errors[2] > ends[1]["relative_error"]
    assert "the smallest that can" in refused(
        "convert", flux, "no.safetensors", "--size", small // 2
    )
