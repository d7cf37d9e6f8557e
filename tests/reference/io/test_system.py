"""Jobs under the limits, owners and streams that servers and shells give them."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from support.command import COMMAND, refused, report, run
from support.faults import as_an_ordinary_user, closed_pipe, finish, in_view, leftovers, start
from support.hub_fixtures import write_folder
from support.outputs import SHARDED, model_folder, pipeline_folder, weights

NAMES = [f"t{i}" for i in range(100)]


def limited(kind, most):
    return lambda: resource.setrlimit(kind, (most, most))


@pytest.fixture
def many_chunks():
    tensors = {name: np.full((256, 512), i, np.float16) for i, name in enumerate(NAMES)}
    safetensors.numpy.save_file(tensors, "m.safetensors")
    run("convert", "m.safetensors", "expected.gguf", "--type", "f32")
    return ["convert", "m.safetensors", "out.gguf", "--type", "f32", "--threads", 64]


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_fewer_threads_fit_under_a_cap_on_memory(many_chunks, kind):
    run(*many_chunks, preexec_fn=limited(kind, 200 << 20))
    assert Path("out.gguf").read_bytes() == Path("expected.gguf").read_bytes()


@pytest.mark.parametrize("granted", [0, 2])
def test_a_job_goes_on_with_the_threads_that_it_gets(many_chunks, granted):
    status, messages = finish(start(many_chunks, ["thread"], granted + 1, count=1000, error=1))
    assert (status, "[fault at thread]" in messages) == (0, True)
    assert Path("out.gguf").read_bytes() == Path("expected.gguf").read_bytes()


def test_more_files_than_descriptors():
    samples = {f"samples/{name}.png": name.encode() for name in NAMES}
    write_folder(model_folder("m", 1, NAMES), samples)
    few = {"preexec_fn": limited(resource.RLIMIT_NOFILE, 32)}
    run("convert", "m", "expected/", *SHARDED)
    run("convert", "m", "out/", *SHARDED, "--threads", 64, **few)
    assert in_view("out") == in_view("expected")
    run("convert", "out", "out/", *SHARDED, "--type", "f16", "--force", **few)
    run("diff", "m", "out", **few)
    assert not leftovers()


@pytest.mark.parametrize("options", [[], SHARDED])
def test_a_replaced_file_keeps_its_owner_and_stays_private(options):
    path = Path(model_folder("m", 1), "model.safetensors")
    owner = (65534, 65533) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    path.chmod(0o640)
    run("convert", "m", "m/", "--type", "f16", "--force", *options)
    states = [each.stat() for each in Path("m").glob("model*")]
    assert {(s.st_uid, s.st_gid, s.st_mode & 0o777) for s in states} == {(*owner, 0o640)}


@pytest.mark.parametrize("make", [model_folder, pipeline_folder])
def test_an_unreadable_subfolder_is_passed_over(make):
    run("convert", make("m", 1), "expected/")
    for folder in ["m", "out"]:
        Path(folder, "lost+found").mkdir(0, parents=True)
    as_user = {"preexec_fn": as_an_ordinary_user}
    assert "lost+found" in run("convert", "m", "out/", **as_user).stderr
    run("inspect", "m", **as_user)
    run("verify", "m", **as_user)
    assert "Permission denied" in run("inspect", "m/lost+found", status=2, **as_user).stderr
    assert in_view("out") == in_view("expected")


def test_closed_streams_neither_stop_a_job_nor_reach_its_output():
    Path("m.safetensors").write_bytes(weights(1))
    # This warns while the output is open.
    options = ["--type", "f16", "--clamp", "0.5"]
    assert "clamped" in run("convert", "m.safetensors", "expected.gguf", *options).stderr
    line = [COMMAND, "convert", "m.safetensors", "out.gguf", "--force", *options]
    with closed_pipe() as pipe:
        for streams in [
            {"stdout": pipe, "stderr": pipe},
            {"preexec_fn": lambda: os.closerange(1, 3)},
        ]:
            subprocess.run(line, check=True, **streams)
            assert Path("out.gguf").read_bytes() == Path("expected.gguf").read_bytes()


def test_a_listing_ends_quietly_when_its_reader_has_gone():
    with closed_pipe() as pipe:
        line = [COMMAND, "inspect", model_folder("m", 1)]
        result = subprocess.run(line, stdout=pipe, stderr=subprocess.PIPE, check=False)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, b"")


def test_only_an_index_needs_names_in_utf8():
    stem = os.fsdecode("模型".encode("gbk"))
    assert "not UTF-8" in refused("convert", model_folder("m", 1), f"{stem}.safetensors", *SHARDED)
    run("convert", "m", f"{stem}/", *SHARDED)
    run("convert", "m", f"{stem}.gguf", *SHARDED)
    for model in [stem, f"{stem}-00001-of-00002.gguf"]:
        assert report("verify", model)["tensors"] == 2
