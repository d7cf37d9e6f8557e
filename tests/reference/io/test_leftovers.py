"""What killed jobs leave is swept away, and nothing else is."""

import os
import signal
import time
from pathlib import Path

import pytest

from support.command import run
from support.faults import (
    PLAIN_DISK,
    as_an_ordinary_user,
    finish,
    in_view,
    leftovers,
    paused,
    resume,
    start,
)
from support.hub_fixtures import write_folder
from support.outputs import replacing, weights

HIDDEN = "disk/.weightcast-0123456789abcdef"


def test_they_do_not_pile_up():
    case = replacing("shards")
    for _ in range(3):
        finish(start(case.arguments, ["fsync"], send=signal.SIGKILL, lacking=PLAIN_DISK))
        assert len(leftovers()) == 3


def test_a_live_job_s_files_stay():
    case = replacing("shards")
    with paused(case.arguments, ["fsync"], lacking=PLAIN_DISK) as process:
        theirs = leftovers()
        run("convert", "old", "disk/other.npz")
        assert leftovers() == theirs != []
        assert resume(process)[0] == 0


@pytest.mark.parametrize("ending", ["partial", "replacing", "stand-in"])
def test_read_only_ones_go_and_links_are_not_followed(ending):
    case = replacing("file")
    write_folder("precious", {"file": b"only copy"})
    os.chmod("precious", 0o500)
    left = Path(write_folder(f"{HIDDEN}.{ending}", {"inner/deeper/file": b"x"}))
    for name in ["inner/link", "old", "new", "folder"]:
        (left / name).symlink_to(Path("precious").resolve())
    os.link("precious/file", left / "inner/twin")
    for name, mode in [("inner/twin", 0o400), ("inner/deeper", 0), ("inner", 0o500), ("", 0o500)]:
        os.chmod(left / name, mode)
    link = Path(f"disk/.weightcast-{'f' * 16}.{ending}")
    link.symlink_to("../precious")

    run(*case.arguments, preexec_fn=as_an_ordinary_user)
    assert leftovers() == [link]
    assert os.listdir("precious") == ["file"]
    assert [os.stat(path).st_mode & 0o777 for path in ["precious", "precious/file"]] == [
        0o500,
        0o400,
    ]


def test_files_are_not_put_back_through_a_link():
    case = replacing("file")
    Path("precious").mkdir()
    os.symlink("../precious", "disk/link")
    write_folder(f"{HIDDEN}.replacing", {"old/link/planted": b"x"})
    assert "is in the way" in run(*case.arguments).stderr
    assert not os.listdir("precious")


def test_names_that_only_look_like_ours_stay():
    case = replacing("file")
    names = [".weightcast-notes.partial", "model.partial", ".weightcast-0123456789abcdef.txt"]
    write_folder("disk", dict.fromkeys(names, b"mine"))
    run(*case.arguments)
    assert set(names) <= set(os.listdir("disk"))


def test_what_another_program_wrote_in_a_hidden_folder_stays():
    case = replacing("folder")
    working_folder = os.open("disk/m", os.O_RDONLY)
    with paused(case.arguments, ["rename"], at=4):
        assert in_view("disk") == case.new
    with open(os.open("result", os.O_CREAT | os.O_WRONLY, dir_fd=working_folder), "w") as file:
        file.write("only copy")
    os.close(working_folder)
    warning = run(*case.arguments).stderr
    assert Path(warning.split("warning: ")[1].split(" was written")[0]).read_text() == "only copy"


def test_an_unfinished_download_is_kept_for_a_week(hub):
    hub.add("ada/m", {"model.safetensors": weights(1)})
    days = {"aa.weightcast.incomplete": 8, "bb.weightcast.incomplete": 6, "cc.incomplete": 8}
    blobs = write_folder("home/hub/models--ada--m/blobs", dict.fromkeys(days, b"x"))
    for name, age in days.items():
        os.utime(f"{blobs}/{name}", (0, time.time() - age * 86400))
    run("pull", "ada/m")
    assert {path.name[:2] for path in Path(blobs).glob("*.incomplete")} == {"bb", "cc"}
