import os

import pytest

# bitsandbytes would otherwise compile its CPU fallbacks, which takes longer than all that follows.
os.environ["TORCHDYNAMO_DISABLE"] = "1"
# ONNX Runtime, OpenVINO and NNCF would otherwise report their use.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["CI"] = "true"
pytest.register_assert_rewrite("support")

from support import environments  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--samples", help="a folder of files by other tools, with its expected.json")
    parser.addoption("--released", help="a folder with the files and the names of each release")


def pytest_itemcollected(item):
    # A test of many inputs needs another environment only for those that show in its name.
    if any(word in item.name for word in ("paddle", "pdparams", "sd-onnx")):
        item.add_marker(environments.MARK)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    environments.running_test = item


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
