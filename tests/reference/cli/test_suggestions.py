"""A mistyped word is answered with the one that was meant."""

import re
import shlex
from pathlib import Path

import pytest

from support import stand_ins
from support.command import refused, run
from support.running import runtimes_of_this_environment

__all__ = ["runtimes_of_this_environment"]


def refusal_of(line):
    words = shlex.split(line)
    for name in set(words) & set(stand_ins.NAMES):
        if not Path(name).exists():
            stand_ins.provide(name, "sd1")
    return refused(*words)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("covnert a b", "has no command 'covnert'; did you mean convert?"),
        ("quantize a b --type q8_0", "did you mean convert?"),
        ("resize a", "did you mean weightcast lora resize?"),
        ("lora rezise a", "weightcast lora has no command 'rezise'; did you mean resize?"),
        ("zebra", "see weightcast --help"),
        ("--verison", "did you mean --version?"),
        ("--json inspect a", "options go after the command"),
        (
            "convert a b --typ q8_0",
            "weightcast convert has no option '--typ'; did you mean --type?",
        ),
        ("convert --dtype=f16", "has no option '--dtype'; did you mean --type?"),
        ("convert a b -type f16", "did you mean --type?"),
        ("convert a b --dry_run", "did you mean --dry-run?"),
        ("convert a b --target comfyui", "did you mean --for?"),
        ("convert a b --top 3", "it goes with diff"),
        ("convert a b --zebra", "see weightcast convert --help"),
        ("lora convert a --dialetc kohya", "did you mean --dialect?"),
        ("convert a b --exclude c d", "'d' is one argument too many"),
        ("convert a b --threads two", "--threads takes a whole number, not 'two'"),
        ("diff a b --tolerance 1%", "--tolerance takes a number, not '1%'"),
    ],
)
def test_commands_and_options(line, advice):
    assert advice in refusal_of(line)


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("convert sd.ckpt o.gguf --type Q4KM", "q4_k_m"),
        ("convert sd.ckpt o.gguf --type=q8", "q8_0"),
        ("convert sd.ckpt o.gguf --type q4", "q4_0 or q4_1 or q4_k"),
        ("convert sd.ckpt o.gguf --rule attn=bf61", "bf16"),
        ("convert mnist.onnx o.onnx --type in4", "int4"),
        ("convert sd.ckpt o.gguf --type q8_0 --effort bets", "best"),
        ("convert sd.ckpt o.gguf --type q8_0 --for comfy", "comfyui"),
        ("verify sd.ckpt --for llama", "llamacpp"),
        ("convert sd.ckpt o/ --layout difusers", "diffusers"),
        ("convert digit.npy o/ --layout orignal", "original"),
        ("convert sd.ckpt o --format safetensor", "safetensors"),
        ("convert mnist.onnx o/ --format onx", "onnx"),
        ("inspect sd.ckpt --component text-encoder", "text_encoder"),
        ("inspect sdxl --component uent", "unet"),
        ("inspect sd-onnx --component vae_decode", "vae_decoder"),
        ("lora convert style.safetensors --dialect koyha", "kohya"),
        ("run mnist.onnx --input digit.npy --runtime onnx", "onnxruntime"),
        ("run mnist.onnx --input digit.npy --precision nativ", "native"),
        ("generate sd-onnx --prompt a --output o.png --scheduler eulera", "euler_a"),
    ],
)
def test_named_values(line, meant):
    assert refusal_of(line).endswith(f"\n  did you mean {meant}?\n")


@pytest.mark.parametrize(
    "line",
    [
        "convert sd.ckpt o.gguf --type zebra",
        "convert sd.ckpt o.gguf --type int8",
        "inspect sd.ckpt --component transfomer",
    ],
)
def test_nothing_is_suggested_that_is_far_off_or_would_fail_too(line):
    assert "did you mean" not in refusal_of(line)


@pytest.mark.parametrize(
    ("line", "others"),
    [
        ("convert sd.ckpt o.gguf --type", {"int8", "int4"}),
        ("lora convert style.safetensors --dialect", set()),
        ("generate sd-onnx --prompt a --output o.png --scheduler", set()),
        ("run mnist.onnx --input digit.npy --runtime", set()),
    ],
)
def test_the_command_knows_every_name_that_the_library_takes(line, others):
    listed = re.split("choose from|those are|; use", refusal_of(line + " zebra"))[-1]
    script = run("completion", "bash").stdout
    offered = re.search(f',{line.split()[-1]},\\*\\) words="(.*)"', script)[1]
    assert set(offered.split()) == set(re.split(", | or ", listed.strip())) | others


def test_help_is_also_a_command():
    assert run("help", "lora", "resize").stdout == run("lora", "resize", "--help").stdout
