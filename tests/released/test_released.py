"""What each release stored still opens, and the names that it offered are still there."""

import functools
import inspect
import json
import pkgutil
import re
import subprocess
from pathlib import Path

import pytest

from support.command import ROOT, convert, dtypes, report, run


def pytest_generate_tests(metafunc):
    folder = Path(metafunc.config.getoption("released")).resolve()
    releases = sorted(each.parent for each in folder.glob("*/stored.json"))
    assert releases
    if "file" not in metafunc.fixturenames:
        metafunc.parametrize("release", releases, ids=[each.name for each in releases])
        return
    files = [
        pytest.param(release / "files" / name, expected, id=f"{release.name}/{name}")
        for release in releases
        for name, expected in json.loads((release / "stored.json").read_text()).items()
    ]
    metafunc.parametrize(("file", "expected"), files)


def recorded(release, kind):
    lines = json.loads((release / "surface.json").read_text())
    names = [line.removeprefix(kind + " ") for line in lines if line.startswith(kind + " ")]
    assert names
    return names


def test_a_stored_file_reads_the_same(file, expected):
    found = report("inspect", file, "--hash")
    assert {
        "tensors": {
            each["name"]: [each["dtype"], each["shape"], each["sha256"]]
            for each in found["tensors"]
        },
        "metadata": found["metadata"],
        "config": found["config"],
        "scales": found["lora"] and found["lora"]["scales"],
    } == expected


def test_a_stored_file_still_converts(file, expected):
    convert(file, "out.safetensors", "--type", "f32")
    assert dtypes("out.safetensors").keys() == expected["tensors"].keys()


def test_a_family_file_and_an_importance_matrix_still_apply(release):
    model, options = release / "files/typed.safetensors", ["--type", "q4_k_m"]
    convert(model, "a.gguf", *options, "--family", release / "family.json", "--layout", "diffusers")
    assert dtypes("a.gguf")["linear.weight"] == "Q8_0"
    convert(model, "plain.gguf", *options)
    convert(model, "guided.gguf", *options, "--imatrix", release / "files/imatrix.gguf")
    assert not report("diff", "plain.gguf", "guided.gguf", status=1)["matches"]


def test_every_flag_is_still_offered(release):
    @functools.cache
    def flags_of(command):
        return set(re.findall(r"--[\w-]+", run(*command.split(), "--help").stdout))

    pairs = [name.rsplit(" ", 1) for name in recorded(release, "flag")]
    assert [(command, flag) for command, flag in pairs if flag not in flags_of(command)] == []


def fields_of(document, path):
    yield path
    if isinstance(document, dict):
        for key, value in document.items():
            yield from fields_of(value, f"{path}.{key}")
    elif isinstance(document, list):
        for item in document:
            yield from fields_of(item, f"{path}[]")


def test_every_json_field_is_still_printed(release):
    files = release / "files"
    model, lora = files / "typed.safetensors", files / "kohya.safetensors"
    lines = [
        ["convert", model, "out.gguf", "--type", "q8_0"],
        ["diff", model, model],
        ["verify", model],
        ["lora", "convert", lora, "lora.safetensors", "--dialect", "diffusers"],
        ["inspect", files / "fp8_scaled.safetensors", "--hash", "--stats"],
        ["inspect", files / "int8.onnx"],
        ["inspect", lora],
    ]
    printed = {field for line in lines for field in fields_of(report(*line), line[0])}
    assert set(recorded(release, "json")) - printed == set()


def test_every_python_name_and_argument_is_still_there(release):
    for entry in recorded(release, "python"):
        name, _, argument = entry.removesuffix(")").partition("(")
        found = pkgutil.resolve_name(name)
        assert not argument or argument in inspect.signature(found).parameters, entry


def test_a_program_written_for_the_release_still_compiles(release):
    line = ["c++", "-std=c++20", "-fsyntax-only", "-I", ROOT / "include", release / "program.cpp"]
    result = subprocess.run(line, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
