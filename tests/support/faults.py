"""Runs the command with a system call that fails, or that is its last, by way of faults.cpp."""

import atexit
import contextlib
import ctypes
import functools
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from support.command import COMMAND

CHANGES = ["mkdir", "rename", "link", "unlink"]
# What exFAT and many network file systems cannot do.
PLAIN_DISK = ["nameless", "reserve", "renameat2", "link"]


@functools.cache
def _library():
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    source, library = Path(__file__).with_suffix(".cpp"), f"{folder}/faults.so"
    compiler = os.environ.get("CXX", "c++")
    subprocess.run([compiler, "-std=c++20", "-shared", "-fPIC", source, "-o", library], check=True)
    return library


def start(arguments, calls=(), at=1, count=1, send=0, error=0, lacking=(), **options):
    """From the `at`th of the `calls` on, `count` of them send a signal or give an error."""
    settings = {"AT": at, "COUNT": count, "SIGNAL": int(send), "ERRNO": error}
    settings |= {"CALLS": f",{','.join(calls)},", "LACKING": f",{','.join(lacking)},"}
    environment = {f"FAULT_{name}": str(value) for name, value in settings.items()}
    return subprocess.Popen(
        [COMMAND, *map(str, arguments)],
        env=os.environ | environment | {"LD_PRELOAD": _library()},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process):
    """Its status and its messages."""
    messages = process.communicate(timeout=60)[1]
    return process.returncode, messages


def succeed(*arguments):
    """With no fault, and no wait for the disk."""
    status, messages = finish(start(arguments))
    assert status == 0, messages


def at_every_call(arguments, prepare, calls, **fault):
    """Yields the status and the messages of a run with the fault at each of those calls in turn."""
    for at in itertools.count(1):
        prepare()
        status, messages = finish(start(arguments, calls, at, **fault))
        if "[fault" not in messages:
            assert (status, at > 1) == (0, True), messages
            return
        yield status, messages


@contextlib.contextmanager
def paused(arguments, calls, at=1, **options):
    """Yields a process that stands just before that call, or None if it ended without one."""
    with start(arguments, calls, at, send=signal.SIGSTOP, **options) as process:
        event = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        try:
            yield process if event.si_code == os.CLD_STOPPED else None
        finally:
            process.kill()


def resume(process):
    process.send_signal(signal.SIGCONT)
    return finish(process)


def as_an_ordinary_user():
    """Root gives up the right to ignore permissions."""
    drop_from_bounding_set, override, read_and_search = 24, 1, 2
    for capability in [override, read_and_search] if os.geteuid() == 0 else []:
        assert ctypes.CDLL(None).prctl(drop_from_bounding_set, capability, 0, 0, 0) == 0


def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    return open(writing, "wb")


def in_view(folder):
    """The files under a folder that are not hidden, with their contents."""
    paths = {str(path.relative_to(folder)): path for path in Path(folder).rglob("*")}
    return {
        name: path.read_bytes()
        for name, path in paths.items()
        if path.is_file() and "/." not in f"/{name}"
    }


def leftovers(folder="."):
    return sorted(Path(folder).rglob(".weightcast*"))
