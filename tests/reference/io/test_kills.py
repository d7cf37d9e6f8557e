"""The process is killed before each call that changes the disk."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from support.command import refused, run
from support.faults import CHANGES, PLAIN_DISK, at_every_call, in_view, leftovers, succeed
from support.hub_fixtures import write_folder
from support.outputs import SHARDED, model_folder, replacing, weights


def kills(case, calls, **options):
    for status, _ in at_every_call(
        case.arguments, case.reset, calls, send=signal.SIGKILL, **options
    ):
        assert status == -signal.SIGKILL
        yield in_view("disk")


def is_part_of(files, whole):
    return files.items() <= whole.items()


def write_beside(folder):
    """Any later job in the folder, of which nothing stays."""
    succeed("convert", "tiny.safetensors", f"{folder}/other.npz")
    os.remove(f"{folder}/other.npz")


@pytest.fixture(autouse=True)
def _offline_with_a_tiny_model(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    Path("tiny.safetensors").write_bytes(weights(0))


@pytest.mark.parametrize(
    ("kind", "exists", "lacking", "calls"),
    [
        ("file", True, [], [*CHANGES, "write"]),
        ("file", True, PLAIN_DISK, [*CHANGES, "write"]),
        ("folder", True, [], CHANGES),
        ("folder", False, PLAIN_DISK, CHANGES),
        ("pipeline", True, [], ["rename"]),
        ("pipeline", False, [], ["rename", "unlink"]),
    ],
)
def test_a_file_or_a_folder_is_all_old_or_all_new(kind, exists, lacking, calls):
    case = replacing(kind, exists)
    outcomes = set()
    for files in kills(case, calls, lacking=lacking):
        assert files in (case.old, case.new)
        outcomes.add(files == case.new)
        succeed(*case.arguments)
        assert (in_view("disk"), leftovers()) == (case.new, [])
    assert outcomes == {False, True}


@pytest.mark.parametrize(
    ("kind", "lacking"),
    [
        ("shards", []),
        ("split gguf", []),
        ("onnx", []),
        ("openvino", []),
        ("folder", PLAIN_DISK),
    ],
)
def test_a_loose_set_is_never_a_mixture_and_the_next_job_makes_it_whole(kind, lacking):
    case = replacing(kind)
    home = case.model if case.model.endswith("/") else "disk"
    mended = set()
    for files in kills(case, ["rename", "unlink"], lacking=lacking):
        assert is_part_of(files, case.old) or is_part_of(files, case.new)
        is_whole = files in (case.old, case.new)
        lacks_only_index = kind == "shards" and sum("-of-" in name for name in files) == 2
        if is_whole or lacks_only_index:
            run("verify", case.model)
        else:
            assert "was interrupted" in run("inspect", case.model, status=2).stderr
        write_beside(home)
        assert in_view("disk") in (case.old, case.new)
        assert not leftovers()
        if not is_whole:
            mended.add(in_view("disk") == case.new)
    assert mended == {False, True}


def half_replaced(case, **options):
    """Stops at each kill after which a set is incomplete, with the folder that has the rest."""
    for files in kills(case, ["rename"], **options):
        if files not in (case.old, case.new):
            error = run("inspect", case.model, status=2).stderr
            yield error.split("move the files in ")[1].split(" to ")[0]


def test_the_only_copy_is_made_whole_by_doing_as_the_message_says():
    case = replacing("folder")
    case.arguments = ["convert", "disk/m", "disk/m/", "--type", "f16", "--force"]
    run(*case.arguments)
    case.new = in_view("disk")
    for rest in half_replaced(case, lacking=PLAIN_DISK):
        assert "was interrupted" in refused("push", "disk/m", "ada/m", "--dry-run")
        for path in Path(rest).iterdir():
            path.rename(Path("disk/m", path.name))
        assert in_view("disk") in (case.old, case.new)
        run("verify", "disk/m")


def test_missing_files_are_kept_when_something_else_has_taken_their_place():
    case = replacing("onnx")
    rest = next(half_replaced(case))
    kept = in_view(rest)
    shutil.copy("tiny.safetensors", "disk/m.onnx")
    run("inspect", "disk/m.onnx")
    result = run("convert", "tiny.safetensors", "disk/other.npz")
    assert "disk/m.onnx is in the way" in result.stderr
    assert in_view(rest) == kept
    assert Path("disk/m.onnx").read_bytes() == weights(0)


def test_pulling_a_new_revision_into_a_folder_never_mixes_the_two(hub):
    def publish(value):
        run("convert", model_folder("source", value), f"{value}/", *SHARDED)
        hub.add("ada/m", in_view(str(value)))
        return in_view(str(value))

    def reset():
        shutil.rmtree("disk", ignore_errors=True)
        shutil.copytree("pulled", "disk/m")

    old = publish(1)
    run("pull", "ada/m", "--to", "pulled")
    new = publish(2)
    arguments = ["pull", "ada/m", "--to", "disk/m"]
    for _ in at_every_call(arguments, reset, ["rename"], send=signal.SIGKILL):
        assert in_view("disk/m") in (old, new)
        succeed(*arguments)
        assert (in_view("disk/m"), leftovers("disk")) == (new, [])


def test_the_cache_is_left_clean_by_the_next_pull(hub):
    hub.add("ada/m", files := in_view(write_folder("source", {"model.safetensors": weights(1)})))

    def reset():
        shutil.rmtree("home", ignore_errors=True)

    for _ in at_every_call(["pull", "ada/m"], reset, ["rename", "link"], send=signal.SIGKILL):
        assert in_view(run("pull", "ada/m").stdout.strip()) == files
        assert not leftovers("home")
        assert not list(Path("home").rglob("*.incomplete"))
