"""Where the runtimes are found, and what is said when they are not."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from support.command import refused, report
from support.graphs import RUNTIMES, save_matmul

PACKAGES = Path(onnxruntime.__file__).parents[1]
FOLDERS = {"onnxruntime": PACKAGES / "onnxruntime/capi", "openvino": PACKAGES / "openvino/libs"}
on_both = pytest.mark.parametrize("runtime", RUNTIMES)

# It tells, as its version, what it saw on being loaded. Both report releases that are too old.
OLD_RUNTIMES = """
#include <cstdlib>
#include <string>
static const char* off = getenv("ORT_DISABLE_TELEMETRY");
static std::string seen = std::string("1.9 telemetry-off=") + (off ? off : "unset");
static struct { void* table; const char* (*version)(); } base{0, [] { return seen.c_str(); }};
extern "C" {
void* OrtGetApiBase() { return &base; }
int ov_get_openvino_version(const char** build) { *build = "2025.0.0-17942"; return 0; }
void ov_version_free(void*) {}
}
"""


@pytest.fixture(autouse=True)
def _nothing_to_find(monkeypatch):
    save_matmul("m.onnx", np.eye(2, dtype=np.float32))
    for name in list(os.environ):
        if name.startswith(("VIRTUAL_ENV", "CONDA_", "PYTHON", "WEIGHTCAST_O", "LD_LIBRARY_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", "/nowhere")


@pytest.fixture(scope="module")
def old_runtimes(tmp_path_factory):
    path = tmp_path_factory.mktemp("old") / "old.so"
    command = ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", path]
    subprocess.run(command, input=OLD_RUNTIMES, text=True, check=True)
    return path


def arguments(runtime):
    return ["run", "m.onnx", "--properties", "--runtime", runtime]


@on_both
@pytest.mark.parametrize("way", ["VIRTUAL_ENV", "CONDA_PREFIX", "conda's own", "PATH", "named"])
def test_a_runtime_is_found_where_it_was_installed(runtime, way, monkeypatch):
    folder = FOLDERS[runtime]
    if way == "conda's own":
        folder = Path("conda/lib").absolute()
        folder.parent.mkdir()
        folder.symlink_to(FOLDERS[runtime])
        monkeypatch.setenv("CONDA_PREFIX", str(folder.parent))
    elif way == "named":
        monkeypatch.setenv(f"WEIGHTCAST_{runtime.upper()}", str(folder))
    else:
        monkeypatch.setenv(way, sys.prefix + "/bin" * (way == "PATH"))
    assert Path(report(*arguments(runtime))["library"]).parent == folder


@on_both
def test_a_missing_runtime_says_how_to_install_it_and_what_was_tried(runtime, monkeypatch):
    Path("env/lib/python3.12/site-packages").mkdir(parents=True)
    for name in ["libonnxruntime.so.1.20.0", "libopenvino_c.so.2530"]:
        Path("env/lib", name).write_text("cut off")
    monkeypatch.setenv("VIRTUAL_ENV", "env")
    message = refused(*arguments(runtime))
    assert f"pip install {runtime}" in message
    assert f"WEIGHTCAST_{runtime.upper()}" in message
    assert f"env/lib/python3.12/site-packages/{runtime}/" in message
    assert "0: file too short" in message


def test_nothing_is_loaded_from_the_working_folder(monkeypatch):
    Path("onnxruntime").symlink_to(PACKAGES / "onnxruntime")
    Path("bin").mkdir()
    Path("bin/python3").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    Path("bin/python3").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    assert "pip install" in refused(*arguments("onnxruntime"))


def test_an_old_openvino_is_refused(old_runtimes, monkeypatch):
    monkeypatch.setenv("WEIGHTCAST_OPENVINO", str(old_runtimes))
    assert "version 2025.0.0, and 2025.1 or later" in refused(*arguments("openvino"))


@pytest.mark.parametrize(("set_by_user", "seen"), [(None, "1"), ("0", "0")])
def test_telemetry_is_off_before_loading(old_runtimes, monkeypatch, set_by_user, seen):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    if set_by_user:
        monkeypatch.setenv("ORT_DISABLE_TELEMETRY", set_by_user)
    monkeypatch.setenv("WEIGHTCAST_ONNXRUNTIME", str(old_runtimes))
    assert f"telemetry-off={seen}, and 1.18 or later" in refused(*arguments("onnxruntime"))
