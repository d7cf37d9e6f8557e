"""Runs the command as a user would."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMMAND = Path(os.environ.get("WEIGHTCAST_COMMAND", ROOT / "build/weightcast"))
CACHE = Path(os.environ.get("WEIGHTCAST_CACHE", Path.home() / ".cache/weightcast"))


def run(*arguments, status=0, **options):
    result = subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )
    assert result.returncode == status, result.stdout[-2000:] + result.stderr
    return result


def report(*arguments, status=0):
    return json.loads(run(*arguments, "--json", status=status).stdout)


def convert(source, output, *options):
    return report("convert", source, output, "--force", *options)


def tensors(model, *options):
    return {entry["name"]: entry for entry in report("inspect", model, *options)["tensors"]}


def dtypes(model):
    return {name: entry["dtype"] for name, entry in tensors(model).items()}


def refused(*arguments, **options):
    """The error of a command that must fail with status 2 and leave the folder as it was."""
    before = sorted(Path().rglob("*"))
    result = run(*arguments, status=2, **options)
    assert result.stdout == ""
    assert sorted(Path().rglob("*")) == before
    return result.stderr


def peak_mib(*arguments):
    """Measured by a small parent, since a child of this process would inherit its peak."""
    result = subprocess.run(
        ["/usr/bin/time", "-f", "%M", COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return int(result.stderr.split()[-1]) / 1024


def download(repository, *files):
    script = ROOT / "scripts/download-model.sh"
    environment = {**os.environ, "WEIGHTCAST_CACHE": str(CACHE)}
    return Path(
        subprocess.check_output([script, repository, *files], text=True, env=environment).strip()
    )
