"""Runs clang-tidy on every file of the build, skipping those that passed with the same inputs.

Usage: tidy.py CLANG_TIDY CACHE_FOLDER
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE_FOLDERS = (ROOT / "include", ROOT / "src")
# Warnings are the compiler's business, and Clang's differ from GCC's.
OPTIONS = ("--quiet", "-p", "build/lint", "--extra-arg=-w")


def add_with_includes(path: Path, found: set[Path]) -> None:
    if path in found:
        return
    found.add(path)
    for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
        for folder in (path.parent, *INCLUDE_FOLDERS):
            if (folder / name).exists():
                add_with_includes(folder / name, found)


def fingerprint(source: Path, command: str, version: str) -> str:
    """Covers what the verdict depends on, but not where the checkout lies."""
    inputs = {config for folder in source.parents if (config := folder / ".clang-tidy").exists()}
    add_with_includes(source, inputs)
    flags = command.replace(str(ROOT), "").replace(" -Werror", "")
    digest = hashlib.sha256(f"{version} {OPTIONS} {flags}".encode())
    for path in sorted(inputs):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def main() -> int:
    tool, cache = sys.argv[1], Path(sys.argv[2])
    cache.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([tool, "--version"], text=True)

    def passes(entry: dict[str, str]) -> bool:
        stamp = cache / fingerprint(Path(entry["file"]), entry["command"], version)
        if stamp.exists():
            return True
        result = subprocess.run(
            [tool, *OPTIONS, entry["file"]], cwd=ROOT, capture_output=True, text=True, check=False
        )
        if result.returncode == 0:
            stamp.touch()
        else:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    entries = json.loads((ROOT / "build/lint/compile_commands.json").read_text())
    # The build also compiles nanobind.
    entries = [each for each in entries if "/nanobind/" not in each["file"]]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = list(pool.map(passes, entries))
    print(f"clang-tidy: {sum(verdicts)} of {len(verdicts)} files are clean")
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
