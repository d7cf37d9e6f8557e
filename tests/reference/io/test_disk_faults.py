"""The disk fills or fails at each call, and the input changes while it is read."""

import errno
import itertools
import os
import subprocess
import time
from pathlib import Path

import pytest

from support.command import COMMAND, report, run
from support.faults import (
    PLAIN_DISK,
    at_every_call,
    closed_pipe,
    in_view,
    leftovers,
    paused,
    resume,
    succeed,
)
from support.outputs import KINDS, replacing, weights

NEED_ROOM = ["reserve", "write", "fsync", "mkdir", "link", "rename"]


@pytest.mark.parametrize(
    ("kind", "exists", "lacking"),
    [
        ("file", True, []),
        ("shards", True, PLAIN_DISK),
        ("openvino", True, []),
        ("folder", True, []),
        ("pipeline", False, []),
    ],
)
def test_the_status_says_which_output_is_there(kind, exists, lacking):
    case = replacing(kind, exists)
    failed_at = set()
    for status, messages in at_every_call(
        case.arguments, case.reset, NEED_ROOM, error=errno.ENOSPC, lacking=lacking
    ):
        assert in_view("disk") == {0: case.new, 2: case.old}[status], messages
        if status == 2:
            assert "The disk is full" in messages
            assert not leftovers()
            failed_at.add(messages.split("[fault at ")[1].split("]")[0])
    assert {"write", "fsync"} <= failed_at


@pytest.mark.parametrize("kind", ["onnx", "folder"])
def test_a_disk_that_goes_on_failing_loses_nothing(kind):
    case = replacing(kind)
    Path("tiny.safetensors").write_bytes(weights(0))
    other = Path(case.model.rpartition("/")[0], "other.npz")
    for status, messages in at_every_call(
        case.arguments, case.reset, ["mkdir", "rename", "link"], error=errno.EIO, count=1000
    ):
        expected = {0: case.new, 2: case.old}[status]
        assert in_view("disk").items() <= expected.items(), messages
        succeed("convert", "tiny.safetensors", other)
        other.unlink()
        assert in_view("disk") == expected
        assert not leftovers()


def shorten(path):
    os.truncate(path, 20)


def rewrite(path):
    """As `cp` does: the same file, and here the same length."""
    time.sleep(0.02)  # Longer than a tick of the clock that stamps files.
    path.write_bytes(weights(3))


@pytest.mark.parametrize(
    ("kind", "source", "damage"),
    [
        ("file", "model.safetensors", shorten),
        ("file", "model.safetensors", rewrite),
        ("onnx", "data", shorten),
        ("openvino", "m.bin", shorten),
        ("pipeline", "model_index.json", shorten),
    ],
)
def test_an_input_that_changes_before_any_read(kind, source, damage):
    case = replacing(kind)
    path = Path("new", source)
    intact, refusals = path.read_bytes(), 0
    for at in itertools.count(1):
        case.reset()
        path.write_bytes(intact)
        with paused(case.arguments, ["read"], at) as process:
            if process is None:
                break
            damage(path)
            status, messages = resume(process)
        assert in_view("disk") == {0: case.new, 2: case.old}[status], messages
        refusals += "while it was being" in messages and source in messages
    assert refusals > 0


@pytest.mark.parametrize("kind", KINDS)
def test_writing_onto_the_input(kind):
    case = replacing(kind)
    output, options = case.arguments[2], [*KINDS[kind][2], "--type", "f16"]
    Path("elsewhere").mkdir()
    run("convert", case.model, output.replace("disk", "elsewhere"), *options)
    run("convert", case.model, output, *options, "--force")
    assert in_view("elsewhere").items() <= in_view("disk").items()
    assert in_view("disk").keys() == case.old.keys()
    assert in_view("disk") != case.old
    assert report("verify", case.model)["ok"]


@pytest.mark.parametrize("sink", [closed_pipe, lambda: open("/dev/full", "wb")])  # noqa: SIM115
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_summary_that_cannot_be_printed_is_no_failure(sink, options):
    def status_of(*arguments):
        with sink() as stdout:
            line = [COMMAND, *map(str, arguments), *options]
            return subprocess.run(line, stdout=stdout, stderr=subprocess.PIPE, check=False)

    case = replacing("file")
    assert status_of(*case.arguments, "--dry-run").returncode != 0
    result = status_of(*case.arguments)
    assert (result.returncode, in_view("disk")) == (0, case.new)
    assert b"warning: the work is done" in result.stderr
