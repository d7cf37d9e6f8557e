"""The package installs into a clean environment, and does the main job there."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.command import ROOT
from support.libraries import load, randn, relative_error, save

JOB = """
import importlib.resources, sys, weightcast
assert weightcast.__file__.startswith(sys.prefix)
files = importlib.resources.files("weightcast")
assert (files / "py.typed").is_file() and (files / "_core.pyi").is_file()
weightcast.save(weightcast.load("in.safetensors"), "python.gguf", type="q4_k")
"""


def wheel():
    subprocess.run(["make", "-C", ROOT, "wheel"], check=True)
    (path,) = (ROOT / "build/wheel").iterdir()
    return path


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs_from_python_and_as_a_command(source):
    programs = Path("environment/bin").resolve()
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    required = wheel() if source == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run([programs / "pip", "install", "--quiet", required], check=True)
    installed = subprocess.check_output([programs / "pip", "freeze"], text=True).splitlines()
    assert [line.split("=")[0].split()[0] for line in installed] == ["numpy", "weightcast"]

    weights = {"a.weight": randn(8, 256)}
    save(weights, "in.safetensors")
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([programs / "python", "-c", JOB], env=clean, check=True)
    job = ["convert", "in.safetensors", "command.gguf", "--type", "q4_k"]
    subprocess.run([programs / "weightcast", *job], env=clean, check=True)
    assert Path("python.gguf").read_bytes() == Path("command.gguf").read_bytes()
    assert 0.05 < relative_error(load("python.gguf")["a.weight"], weights["a.weight"]) < 0.1
    if source == "wheel":
        (module,) = programs.parent.glob("lib/*/site-packages/weightcast/_core*.so")
        linked = subprocess.check_output(["ldd", module], text=True).splitlines()
        assert all(
            "weightcast.libs" in line for line in linked if "libre2" in line or "libhwy" in line
        )
        assert any("libre2" in line for line in linked)
