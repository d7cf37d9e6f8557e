"""Times the refusal of each file that the tests write past a limit, and takes its peak memory."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

from support.oversized import CASES

WEIGHTCAST = Path(__file__).resolve().parent.parent / "build/weightcast"


def main() -> None:
    print("| file | seconds | MiB |\n|---|---:|---:|")
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            command = ["/usr/bin/time", "-f", "%e %M", str(WEIGHTCAST), "inspect", case.make()]
            errors = subprocess.run(command, capture_output=True, text=True, check=False).stderr
        if case.cause not in errors:
            sys.exit(f"{case.make.__name__} was not refused for its limit:\n{errors}")
        seconds, kib = errors.split()[-2:]
        print(f"| {case.make.__name__} | {seconds} | {int(kib) >> 10} |", flush=True)


if __name__ == "__main__":
    main()
