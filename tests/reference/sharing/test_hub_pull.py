import fcntl
import json
import os
import signal
import subprocess
from pathlib import Path

import huggingface_hub
import pytest

from support.command import COMMAND, report, run
from support.hub import TOKEN, sha256
from support.hub_fixtures import MIB, client, noise, read_folder, weights, write_folder
from support.loopback import Reply, cut

LARGE = noise(20 * MIB)
FILES = {
    "config.json": b"{}",
    "small.bin": noise(1000),
    "deep/er/a b#?%+中.txt": b"odd",
    "deep/twin.bin": noise(1000),
    "empty.txt": b"",
}
CACHE = Path("home/hub")
BLOBS = CACHE / "models--ada--m/blobs"


def pull(*arguments, **options):
    return Path(run("pull", *arguments, **options).stdout.removesuffix("\n"))


def start(*arguments):
    return subprocess.Popen([COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE)


@pytest.mark.parametrize("symlinks", [True, False])
def test_huggingface_hub_finds_our_cache_offline(hub, monkeypatch, symlinks):
    monkeypatch.setenv("HF_HUB_DISABLE_SYMLINKS", str(not symlinks))
    hub.add("ada/m", FILES | {"large.bin": LARGE})
    hub.page_length = 2
    folder = pull("ada/m")
    assert read_folder(folder) == FILES | {"large.bin": LARGE}
    assert (folder / "large.bin").is_symlink() == symlinks
    assert len(hub.requests("tree")) == 4
    assert len(hub.requests("download")) == 3 + 1

    found = huggingface_hub.snapshot_download("ada/m", cache_dir=CACHE, local_files_only=True)
    assert Path(found).samefile(folder)
    scan = huggingface_hub.scan_cache_dir(CACHE)
    assert not scan.warnings
    assert [set(repository.refs) for repository in scan.repos] == [{"main"}]
    assert not list(CACHE.rglob("*.incomplete"))


@pytest.mark.parametrize("has_listing", [True, False])
def test_we_find_huggingface_hub_s_cache_offline(hub, monkeypatch, has_listing):
    hub.add("ada/m", files := FILES | {"model.safetensors": weights(4)})
    folder = client(hub).snapshot_download("ada/m", cache_dir=CACHE)
    if not has_listing:
        next(CACHE.rglob("trees/*.json")).unlink()
    hub.log.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert pull("ada/m").samefile(folder)
    assert read_folder(pull("ada/m", "--to", "out")) == files
    assert report("verify", "ada/m")["tensors"] == 1
    assert "does not hold the revision 'v2'" in run("pull", "ada/m@v2", status=2).stderr
    assert not hub.log


@pytest.mark.parametrize("links", [0, 2])
def test_a_cache_with_no_links_or_with_a_shared_store_is_read(hub, links):
    hub.add("ada/m", files := {"model.safetensors": weights(4)})
    entry = Path(client(hub).hf_hub_download("ada/m", "model.safetensors", cache_dir=CACHE))
    blob = entry.resolve()
    if links == 0:
        blob.replace(entry)
    else:
        (CACHE / "blobs/ab").mkdir(parents=True)
        blob.replace(CACHE / "blobs/ab/xet")
        blob.symlink_to("../../blobs/ab/xet")
    hub.log.clear()
    assert report("verify", "ada/m", "--offline")["tensors"] == 1
    assert read_folder(pull("ada/m", "--to", "out")) == files
    assert not hub.requests("resolve")


def test_a_damaged_cached_copy_is_not_copied_out(hub):
    hub.add("ada/m", FILES)
    pull("ada/m")
    (BLOBS / sha256(FILES["small.bin"])).write_bytes(bytes(1000))
    offline = run("pull", "ada/m", "--to", "out", "--offline", status=2)
    assert "does not match its hash" in offline.stderr
    assert not Path("out/small.bin").exists()
    assert "does not match its hash" in run("pull", "ada/m", "--to", "out").stderr
    assert read_folder("out") == FILES


def test_an_incomplete_snapshot_is_not_passed_off_as_whole(hub):
    hub.add("ada/m", FILES)
    pull("ada/m", "--include", "*.json")
    assert "it is not in the cache" in run("pull", "ada/m", "--offline", status=2).stderr


def test_only_what_has_changed_is_fetched_again(hub):
    repository = hub.add("ada/m", FILES)
    first = pull("ada/m")
    hub.add("ada/m", {"config.json": b"[]"})

    def fetched(*options):
        return [f["path"] for f in report("pull", "ada/m", *options)["files"] if f["transferred"]]

    assert fetched() == ["config.json"]
    assert (CACHE / "models--ada--m/refs/main").read_text() == repository.refs["main"]
    assert fetched() == []
    assert fetched("--force-download") == sorted(FILES)
    hub.log.clear()
    assert read_folder(pull(f"ada/m@{first.name}")) == FILES
    assert not hub.log


def test_a_cached_revision_stands_in_for_the_hub_s_only_offline(hub):
    hub.add("ada/m", FILES)
    folder = pull("ada/m")
    hub.add("ada/m", {"config.json": b"newer"})
    hub.fail("describe", *[Reply(503)] * 6)
    assert "--offline takes the cached copy" in run("pull", "ada/m", status=2).stderr
    assert pull("ada/m", "--offline") == folder
    hub.fail("describe", Reply(503))
    assert (pull("ada/m") / "config.json").read_bytes() == b"newer"


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        (["hf://ada/m@refs/pr/7/deep/"], {"deep/pr.txt"}),
        (["hf://models/ada/m@a%2Fb"], {"branch.txt"}),
        (["ada/m@a/b"], {"branch.txt"}),
        (["ada/m", "--revision", "a/b"], {"branch.txt"}),
        (["hf://ada/m/deep/er/a b#?%+中.txt"], {"deep/er/a b#?%+中.txt"}),
        (["{hub}/ada/m/tree/main/deep/er"], {"deep/er/a b#?%+中.txt"}),
        (["https://huggingface.co/ada/m/resolve/main/small%2Ebin?download=true"], {"small.bin"}),
        (["ada/m", "--include", "*.bin"], {"small.bin", "deep/twin.bin"}),
        (["ada/m", "--include", "deep/", "--exclude", "*.txt"], {"deep/twin.bin"}),
    ],
)
def test_addresses_and_filters(hub, address, expected):
    hub.add("ada/m", FILES)
    hub.add("ada/m", {"deep/pr.txt": b"pr", "deeper.txt": b""}, "refs/pr/7")
    hub.add("ada/m", {"branch.txt": b"branch"}, "a/b")
    pull(*[word.format(hub=hub.origin) for word in address], "--to", "out")
    assert set(read_folder("out")) == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["m"], "lacks its owner"),
        (["hf://ada"], "is not an address on the Hub"),
        (["hf://ada/m--x"], "is not an address on the Hub"),
        (["hf://ada/m@"], "is not an address on the Hub"),
        (["hf://ada/m@..%2F..%2Fx"], "cannot be a revision or a path"),
        (["hf://ada/m/../x"], "cannot be a revision or a path"),
        (["ada/m@a", "--revision", "b"], "and --revision names 'b'"),
        (["{other}/ada/m"], "is not on the Hugging Face Hub"),
        (["hf://ada/m/absent"], "has no file or folder 'absent'"),
        (["ada/m", "--include", "*.gguf"], "no file is left"),
        (["ada/m", "--token", "a\nX-Header: b"], "characters that no token has"),
        (["ada/m", "--offline", "--force-download"], "needs the network"),
    ],
)
def test_wrong_arguments_are_named(hub, arguments, cause):
    hub.add("ada/m", FILES)
    words = [word.format(other=hub.other_origin) for word in arguments]
    assert cause in run("pull", *words, status=2).stderr
    assert not CACHE.exists()


def test_a_file_brings_its_shards_and_a_graph_its_data(hub):
    shards = {f"model-0000{i}-of-00002.safetensors": weights(i) for i in [1, 2]}
    shards["model.safetensors.index.json"] = b"{}"
    # StringStringEntryProto, as TensorProto.external_data holds it.
    graph = {"onnx/a.onnx": b"\x08\x08j\x15\n\x08location\x12\x09weights.0", "onnx/weights.0": b"w"}
    openvino = {"ov/m.xml": b"<net/>", "ov/m.bin": b"w"}
    others = {"onnx/b.onnx": b"b", "onnx/b.onnx_data": b"w", "model.safetensors": weights(3)}
    hub.add("ada/m", shards | graph | openvino | others)
    for i, expected in enumerate([shards, graph, openvino]):
        pull(f"hf://ada/m/{next(iter(expected))}", "--to", i)
        assert read_folder(str(i)) == expected


def test_a_plain_folder_is_shared_with_huggingface_hub_and_keeps_its_own_changes(hub):
    hub.add("ada/m", FILES)
    assert read_folder(pull("ada/m", "--to", "ours")) == FILES
    assert not CACHE.exists()
    client(hub).snapshot_download("ada/m", local_dir="theirs", cache_dir="other")
    write_folder("copied", FILES)
    hub.log.clear()
    client(hub).snapshot_download("ada/m", local_dir="ours", cache_dir="other")
    pull("ada/m", "--to", "theirs")
    pull("ada/m", "--to", "copied")
    assert not hub.requests("resolve")

    hub.add("ada/m", {"config.json": b"[]"})
    assert pull("hf://ada/m/config.json", "--to", "ours").read_bytes() == b"[]"
    Path("ours/config.json").write_text("42")
    os.utime("ours/config.json", (2**32, 2**32))
    assert "has changes of its own" in run("pull", "ada/m", "--to", "ours", status=2).stderr
    assert Path("ours/config.json").read_text() == "42"
    assert pull("hf://ada/m/config.json", "--to", "ours", "--force-download").read_bytes() == b"[]"


@pytest.mark.parametrize("name", ["config.json", "small.bin"])
def test_contents_decide_what_may_be_replaced_and_not_times(hub, name):
    hub.add("ada/m", FILES)
    path = pull("ada/m", "--to", "out") / name
    os.utime(path, (2**32, 2**32))
    hub.add("ada/m", {name: b"second"})
    assert (pull("ada/m", "--to", "out") / name).read_bytes() == b"second"

    # As when a file from last year is moved into place.
    path.write_bytes(b"mine")
    os.utime(path, (0, 0))
    assert "has changes of its own" in run("pull", "ada/m", "--to", "out", status=2).stderr
    hub.add("ada/m", {name: b"third"})
    assert "has changes of its own" in run("pull", "ada/m", "--to", "out", status=2).stderr
    assert path.read_bytes() == b"mine"


def test_a_gate_is_not_mistaken_for_a_change(hub):
    hub.add("ada/m", {"small.bin": FILES["small.bin"]}, gated=True)
    pull("ada/m", "--to", "out", "--token", TOKEN)
    assert "is gated" in run("pull", "ada/m", "--to", "out", status=2).stderr


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({"HF_HOME": "", "HOME": "{here}/me"}, "me/.cache/huggingface/hub"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": "xdg"}, "xdg/huggingface/hub"),
        ({"HF_HUB_CACHE": "~/$PART/${{PART}}", "HOME": "{here}", "PART": "p"}, "p/p"),
        ({"HUGGINGFACE_HUB_CACHE": "old", "HF_HUB_OFFLINE": "0"}, "old"),
    ],
)
def test_the_cache_is_where_the_variables_say(hub, monkeypatch, variables, cache):
    hub.add("ada/m", FILES)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(here=Path.cwd()))
    assert pull("ada/m").parents[2].samefile(cache)
    assert pull("ada/m", "--cache-dir", "given").parents[2] == Path("given")


def test_tokens_are_found_in_order(hub, monkeypatch):
    hub.add("ada/m", FILES, private=True)
    write_folder("home", {"token": f"{TOKEN}\r\n".encode()})
    assert read_folder(pull("ada/m", "--to", "a")) == FILES
    monkeypatch.setenv("HF_TOKEN", "hf_Stale")
    assert "the token from HF_TOKEN is wrong" in run("pull", "ada/m", status=2).stderr
    assert read_folder(pull("ada/m", "--to", "b", "--token", TOKEN)) == FILES
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "yes")
    assert "if it is private" in run("pull", "ada/m", status=2).stderr


def test_files_are_fetched_side_by_side(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "600")
    hub.add("ada/m", files := {f"{i}.bin": noise(1000, i) for i in range(8)})
    # The first seven stall until the eighth is asked for.
    hub.fail("download", *[cut(10, stalls=True)] * 7, lambda serve: hub.released.set() or serve())
    assert read_folder(pull("ada/m", timeout=60)) == files


def stop_halfway(hub, how):
    hub.add("ada/m", {"large.bin": LARGE})
    hub.fail("download", *[cut(3 * MIB, stalls=True)] * 3)
    process = start("pull", "ada/m")
    journal = BLOBS / f"{sha256(LARGE)}.weightcast-journal.incomplete"
    while not journal.exists() or journal.read_bytes() != (3 * MIB).to_bytes(8, "little") * 3:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.01)
    process.send_signal(how)
    errors = process.communicate()[1].decode()
    hub.log.clear()
    return errors


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_download_goes_on_from_where_it_was(hub, how):
    assert ("goes on from here" in stop_halfway(hub, how)) == (how == signal.SIGINT)
    assert not huggingface_hub.scan_cache_dir(CACHE).warnings
    assert read_folder(pull("ada/m")) == {"large.bin": LARGE}
    assert hub.sent("download") == 11 * MIB


def test_a_damaged_remainder_is_fetched_afresh(hub):
    stop_halfway(hub, signal.SIGKILL)
    with next(BLOBS.glob("*.weightcast.incomplete")).open("r+b") as file:
        file.write(b"rot")
    assert "was damaged" in run("pull", "ada/m").stderr
    assert (BLOBS / sha256(LARGE)).read_bytes() == LARGE


def test_two_processes_fetch_a_file_once(hub):
    hub.add("ada/m", {"large.bin": LARGE})
    lock = CACHE / f".locks/models--ada--m/{sha256(LARGE)}.lock"
    lock.parent.mkdir(parents=True)
    # Holding the lock as huggingface_hub does makes sure that both arrive before either starts.
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        processes = [start("pull", "ada/m", "--json") for _ in range(2)]
        for process in processes:
            assert b"waiting for another download" in process.stderr.readline()
    results = [json.loads(process.communicate()[0]) for process in processes]
    assert sorted(result["files"][0]["transferred"] for result in results) == [False, True]
    assert read_folder(results[0]["path"]) == {"large.bin": LARGE}
    assert hub.sent("download") == len(LARGE)
