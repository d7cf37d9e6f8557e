"""What `make install` installs, in a folder of its own."""

import functools
import subprocess
import tempfile
from pathlib import Path

from support.command import ROOT

_folder = tempfile.TemporaryDirectory()


def call(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@functools.cache
def prefix():
    path = Path(_folder.name, "my prefix")
    call("cmake", "--install", ROOT / "build", "--prefix", path)
    return path
