"""Bad input and bad luck: status 2, a message that names the cause, and nothing lost."""

import contextlib
import gzip
import json
import os
import pty
import resource
import signal
import struct
import subprocess
from pathlib import Path

import pytest
import torch

from support.command import COMMAND, convert, refused, run
from support.libraries import assert_same, load, randn, save

WEIGHTS = {"a.weight": randn(64, 256)}


@pytest.fixture
def old_output():
    Path("out.gguf").write_text("precious")
    yield "out.gguf"
    assert Path("out.gguf").read_text() == "precious"


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>404</html>", "HTML page"),
        (b'{"error":"Repository not found"}', "error message"),
        (b"Entry not found", "error message"),
        (bytes(4096), "zeros"),
        (gzip.compress(b"x" * 100), "compressed archive"),
        (b"just some words that are no model", "not a model"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0), "impossible size"),
        (b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 2**40), "truncated"),
        (b"GGUF" + struct.pack("<IQQ", 9, 0, 0), "version 9"),
        (
            b"GGUF" + struct.pack("<IQQQ1sIQQIQ", 3, 1, 0, 1, b"w", 2, 2**40, 2**40, 0, 0),
            "overflows",
        ),
        (b"GGUF" + struct.pack("<IQQQ1sIQIQ", 3, 1, 0, 1, b"w", 1, 32, 140, 0), "ik_llama.cpp"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_model_is_named(contents, cause, old_output):
    Path("model.safetensors").write_bytes(contents)
    error = refused("convert", "model.safetensors", old_output, "--force")
    assert error.startswith("error: model.safetensors: ")
    assert cause in error


@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
@pytest.mark.parametrize("kind", ["safetensors", "gguf", "pt", "pth", "npz", "pdparams"])
def test_a_cut_off_download(kind, share, old_output):
    path = Path(save(WEIGHTS, f"in.{kind}"))
    os.truncate(path, int(path.stat().st_size * share))
    assert "truncated" in refused("convert", path, old_output, "--force")
    assert "truncated" in run("verify", path, status=1).stdout


@pytest.mark.parametrize(
    ("value", "cause"), [(torch.nan, "is NaN"), (torch.inf, "is inf"), (1e30, "overflow")]
)
def test_a_weight_that_cannot_be_quantized(value, cause, old_output):
    bad = randn(2048, 256)
    bad[2000, 3] = value
    save(WEIGHTS | {"bad.weight": bad}, "in.safetensors")
    error = refused("convert", "in.safetensors", old_output, "--type", "q4_k_m", "--force")
    assert all(
        part in error for part in ["in.safetensors", "'bad.weight'", "element 512003", cause]
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.pt", "new.gguf"], "missing.pt: No such file"),
        (["in.pt", "out.gguf"], "--force"),
        (["in.pt", "out.gguf", "--dry-run"], "--force"),
        (["in.pt", "nowhere/new.gguf"], "nowhere does not exist"),
        (["in.pt", "new.txt"], "gguf (.gguf)"),
        (["in.pt", "new.gguf", "--type", "q4km"], "q4_k_m"),
        (["in.pt", "new.gguf", "--type", "f8_e4m3"], "gguf cannot hold F8_E4M3"),
        (["in.pt", "new.gguf", "--rule", "(=f16"], "regular expression"),
        (["in.pt", "new.gguf", "--rule", "attn"], "REGEX=TYPE"),
        (["in.pt", "new.gguf", "--clamp", "-1"], "above 0"),
        (["in.pt", "new.gguf", "--shard-size", "big"], "not a size"),
        (["in.pt", "new.gguf", "--threads", "0"], "--threads"),
        (["in.pt", "new.gguf", "--nonsense"], "--nonsense"),
        (["in.pt"], "OUT is required"),
    ],
)
def test_a_wrong_command_line(arguments, cause, old_output):
    save(WEIGHTS, "in.pt")
    assert cause in refused("convert", *arguments)


def test_only_regular_files_are_read_or_replaced():
    os.mkfifo("pipe.gguf")
    assert "not a regular file" in refused("inspect", "pipe.gguf", timeout=30)
    assert "not a regular file" in refused(
        "convert", save(WEIGHTS, "in.pt"), "pipe.gguf", "--force"
    )


def test_writing_onto_the_input_is_safe_and_keeps_its_permissions():
    save(WEIGHTS, "in.safetensors")
    os.chmod("in.safetensors", 0o600)
    convert("in.safetensors", "in.safetensors", "--type", "f16")
    assert_same(load("in.safetensors"), {"a.weight": WEIGHTS["a.weight"].half()})
    assert os.stat("in.safetensors").st_mode & 0o777 == 0o600


def test_a_limit_on_file_size(old_output):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert "File too large" in refused(
        "convert", save(WEIGHTS, "in.pt"), old_output, "--force", preexec_fn=limit
    )


def sparse_model(rows):
    """Zeros that take no room on the disk."""
    size = rows * 4096 * 4
    header = json.dumps(
        {"a.weight": {"dtype": "F32", "shape": [rows, 4096], "data_offsets": [0, size]}}
    ).encode()
    Path("in.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    os.truncate("in.safetensors", 8 + len(header) + size)
    return "in.safetensors"


def test_a_full_disk_is_found_before_any_work(old_output):
    disk = os.statvfs(".")
    rows = disk.f_blocks * disk.f_frsize // (4096 * 4) + 1
    error = refused("convert", sparse_model(rows), old_output, "--force")
    assert "No space left" in error
    assert "disk is full" in error


@contextlib.contextmanager
def running_on_a_terminal(*arguments):
    """Yields a slow process, and a way to read what it writes to its terminal."""
    ours, theirs = pty.openpty()
    environment = {"TERM": "xterm", "NO_COLOR": "1", "WEIGHTCAST_ISA": "plain"}
    with (
        subprocess.Popen([COMMAND, *arguments], stderr=theirs, env=environment) as process,
        open(ours, "rb", buffering=0) as terminal,
    ):
        os.close(theirs)

        def read_until(text):
            seen = b""
            while text not in seen:
                seen += terminal.read(4096)
            return seen.decode()

        try:
            yield process, read_until
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_trace(number, old_output):
    arguments = [
        "convert",
        sparse_model(65536),
        old_output,
        "--type",
        "q4_k",
        "--force",
        "--threads",
        "1",
    ]
    with running_on_a_terminal(*arguments) as (process, read_until):
        bar = read_until(b"left")
        assert all(part in bar for part in ["converting [", "% of 1.0 GiB", "iB/s"])
        process.send_signal(number)
        if number != signal.SIGKILL:
            assert "\x1b" not in read_until(b"error: interrupted")
        assert process.wait() == (-number if number == signal.SIGKILL else 2)
    assert sorted(os.listdir()) == ["in.safetensors", old_output]


def test_quiet_and_json_keep_standard_output_clean():
    result = run("convert", save(WEIGHTS, "in.pt"), "a.safetensors", "--type", "f16", "--quiet")
    assert result.stdout + result.stderr == ""
    summary = run("convert", "in.pt", "b.gguf", "--type", "q4_k").stdout.splitlines()
    assert [line.split()[0] for line in summary[-3:]] == ["wrote", "time", "error"]
