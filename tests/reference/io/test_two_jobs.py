"""One job stands still at each of its steps while another program works in the same place."""

import itertools
import os
import time
from pathlib import Path

import pytest

from support.command import run, tensors
from support.faults import PLAIN_DISK, finish, in_view, leftovers, paused, resume, start, succeed
from support.outputs import SHARDED, model_folder, replacing


def pauses(case, calls, **options):
    for at in itertools.count(1):
        case.reset()
        with paused(case.arguments, calls, at, **options) as process:
            if process is None:
                assert at > 1
                return
            yield process


def hashes(model):
    return {name: entry["sha256"] for name, entry in tensors(model, "--hash").items()}


@pytest.mark.parametrize(
    ("kind", "exists", "lacking"),
    [("shards", True, PLAIN_DISK), ("folder", True, []), ("folder", False, [])],
)
def test_two_jobs_give_what_one_after_the_other_would(kind, exists, lacking):
    case = replacing(kind, exists)
    rival = ["convert", model_folder("rival", 3, "abc"), case.arguments[2], "--force", *SHARDED]
    in_turn = []
    for order in [(case.arguments, rival), (rival, case.arguments)]:
        case.reset()
        for arguments in order:
            run(*arguments)
        in_turn.append(in_view("disk"))
    for first in pauses(case, ["write", "rename"], lacking=lacking):
        second = start(rival, lacking=lacking)
        time.sleep(0.05)  # Enough to finish, or to reach the lock. Any order must be right.
        (first_status, first_said), (second_status, second_said) = resume(first), finish(second)
        assert (first_status, second_status) == (0, 0), first_said + second_said
        assert in_view("disk") in in_turn
        assert not leftovers()


@pytest.mark.parametrize("kind", ["file", "shards", "folder"])
def test_without_force_the_job_that_comes_second_changes_nothing(kind):
    case = replacing(kind, exists=False)
    case.arguments.remove("--force")
    with paused(case.arguments, ["write"], lacking=PLAIN_DISK) as slow:
        run("convert", model_folder("rival", 3, "abc"), *case.arguments[2:])
        theirs = in_view("disk")
        status, messages = resume(slow)
    assert (status, in_view("disk"), leftovers()) == (2, theirs, [])
    assert "--force" in messages


def test_a_set_that_is_replaced_while_it_is_opened_is_not_read_as_a_mixture():
    case = replacing("shards")
    replace = case.arguments
    case.arguments = ["convert", case.model, "read.npz", "--force", "--threads", 1]
    wholes = [hashes("old"), hashes("new")]
    refusals = 0
    for reader in pauses(case, ["read"]):
        succeed(*replace)
        status, messages = resume(reader)
        refusals += "changed while it was being opened" in messages
        assert status == 2 or hashes("read.npz") in wholes
    assert refusals > 0


def test_a_folder_stays_the_same_folder_and_keeps_what_others_write_meanwhile():
    case = replacing("folder")
    for process in pauses(case, ["rename"]):
        Path("disk/m/log.txt").write_text("new")
        Path("disk/m/draft").write_text("edited")
        os.replace("disk/m/draft", "disk/m/notes.txt")
        assert resume(process)[0] == 0
        assert in_view("disk") == case.new | {"m/log.txt": b"new", "m/notes.txt": b"edited"}
        assert not leftovers()

    case.reset()
    os.chmod("disk/m", 0o750)
    os.symlink("nowhere", "disk/m/link")
    before = [os.lstat(f"disk/m/{name}")[:4] for name in [".", "notes.txt", "link"]]
    run(*case.arguments)
    assert [os.lstat(f"disk/m/{name}")[:4] for name in [".", "notes.txt", "link"]] == before


@pytest.mark.parametrize(("place", "output"), [("disk/m", "./"), (".", "link/"), ("disk", "m/.//")])
def test_other_ways_to_name_a_folder(place, output):
    case = replacing("folder")
    os.symlink("disk/m", "link")
    run("convert", Path("new").resolve(), output, "--force", cwd=place)
    assert (in_view("disk"), leftovers()) == (case.new, [])
    assert os.path.islink("link")
