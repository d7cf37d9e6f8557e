"""The kernels, cross-compiled and run under qemu-user, give the bytes that they give here."""

import collections
import subprocess

import numpy as np

from support.command import ROOT
from support.weights import distributions, edge_cases

SOURCES = [
    ROOT / "tests/portable/kernel_digests.cpp",
    *(
        ROOT / "src/core" / name
        for name in ("dtype.cpp", "loss.cpp", "workspace.cpp", "text/text.cpp")
    ),
    *(ROOT / "src/kernels" / name for name in ("effort.cpp", "kernels.cpp")),
    *sorted((ROOT / "src/kernels").glob("*/*.cpp")),
]
# Highway and fmt serve as headers, since their libraries are installed for this processor only.
FLAGS = [
    "-std=c++20",
    "-O3",
    "-DNDEBUG",
    "-ffp-contract=off",
    "-static",
    "-ffunction-sections",
    "-Wl,--gc-sections",
    "-DHWY_COMPILE_ONLY_STATIC",
    "-DFMT_HEADER_ONLY",
    "-idirafter",
    "/usr/include",
]


def digests(command, values):
    printed = subprocess.run(command, input=values.tobytes(), capture_output=True, check=True)
    found = collections.defaultdict(dict)
    for line in printed.stdout.decode().splitlines():
        instruction_set, kernel, digest = line.split()
        found[instruction_set][kernel] = digest
    return found


def test_neon_gives_the_same_bytes():
    includes = [f"-I{ROOT / folder}" for folder in ("include", "src")]
    subprocess.run(["aarch64-linux-gnu-g++", *FLAGS, *includes, *SOURCES, "-o", "arm"], check=True)
    arrays = distributions((1, 512)) | edge_cases((1, 256))
    values = np.concatenate([array.ravel() for array in arrays.values()])
    here = digests([ROOT / "build/tests/unit/kernel_digests"], values)
    there = digests(["qemu-aarch64", "./arm"], values)
    assert sorted(there) == ["neon", "plain"]
    assert "IQ4_XS/thorough" in here["plain"]
    for instruction_set, found in [*here.items(), *there.items()]:
        assert found == here["plain"], instruction_set
