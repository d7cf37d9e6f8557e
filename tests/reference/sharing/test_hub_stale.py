"""After push and pull --to, no old file stays beside the new weights to be loaded instead."""

from pathlib import Path

import pytest

from support.command import report, run
from support.hub import TOKEN
from support.hub_fixtures import client, read_folder, weights, write_folder
from support.loopback import Reply

SINGLE = {"model.safetensors": weights(1)}


def shards(count):
    names = [f"model-{i + 1:05}-of-{count:05}.safetensors" for i in range(count)]
    index = {"model.safetensors.index.json": b'{"count": %d}' % count}
    return {name: weights(1, seed=count) for name in names} | index


@pytest.fixture(autouse=True)
def _logged_in(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)


def push(files, *options, status=0):
    folder = write_folder(f"m{len(list(Path().glob('m*')))}", files)
    return run("push", folder, "ada/m", "--no-card", *options, status=status).stderr


def replace_all(hub, files):
    repository = hub.repositories["ada/m"]
    repository.commit(dict.fromkeys(repository.contents()))
    hub.add("ada/m", files)


@pytest.mark.parametrize(
    ("old", "new"), [(SINGLE, shards(2)), (shards(2), SINGLE), (shards(3), shards(2))]
)
def test_a_push_deletes_the_rest_of_the_set_in_the_same_commit(hub, old, new):
    others = {"vae/model.safetensors": weights(2), "model.gguf": b"GGUF"}
    repository = hub.add("ada/m", old | others)
    assert "would delete" in push(new, "--dry-run")
    hub.fail("commit", lambda serve: serve() and Reply(504))
    assert "deleted the old weights" in push(new)
    assert len(repository.commits) == 2
    assert read_folder(client(hub).snapshot_download("ada/m", cache_dir="cache")) == new | others


def test_shards_can_go_one_at_a_time(hub):
    repository = hub.add("ada/m", SINGLE)
    first, second, index = ({name: data} for name, data in shards(2).items())
    assert "--rivals" in push(first, status=2)
    push(first | index, "--rivals", "keep")
    push(second)
    assert repository.contents() == shards(2)


@pytest.mark.parametrize(
    "rival", ["model.fp16.safetensors", "pytorch_model.bin", "adapter_config.json"]
)
def test_a_push_stops_at_other_rivals_until_it_is_told_what_they_are(hub, rival):
    repository = hub.add("ada/m", {rival: b"old"})
    assert rival in push(SINGLE, status=2)
    assert not hub.requests("upload")
    push(SINGLE, "--rivals", "keep")
    push(SINGLE | {"notes.txt": b"The weights are the same"})
    assert rival in repository.contents()
    push(SINGLE, "--rivals", "delete")
    assert set(repository.contents()) == {"model.safetensors", "notes.txt"}


def test_a_pull_removes_what_the_repository_dropped_and_nothing_else(hub):
    hub.add("ada/m", SINGLE | {"old.txt": b"old", "edited.txt": b"old"})
    hub.add("bob/other", {"lora.safetensors": weights(2)})
    client(hub).snapshot_download("ada/m", local_dir="out", cache_dir="cache")
    run("pull", "bob/other", "--to", "out")
    own = {"edited.txt": b"mine", "own.txt": b"mine"}
    write_folder("out", own)
    replace_all(hub, shards(2))
    assert "'model.safetensors', 'old.txt'" in report("pull", "ada/m", "--to", "out")["notes"][0]
    assert read_folder("out") == shards(2) | own | {"lora.safetensors": weights(2)}


def test_a_pull_of_some_files_removes_only_their_outdated_rivals(hub):
    kept = {"pytorch_model.bin": b"same", "dropped.txt": b"old"}
    hub.add("ada/m", kept | SINGLE | {"model.fp16.safetensors": b"old"})
    run("pull", "ada/m", "--to", "out")
    new = {"model.safetensors": weights(2)}
    replace_all(hub, new | {"pytorch_model.bin": b"same", "model.fp16.safetensors": b"new"})
    run("pull", "hf://ada/m/model.safetensors", "--to", "out")
    assert read_folder("out") == kept | new


def test_a_pull_stops_at_a_rival_of_the_user_s_own(hub):
    hub.add("ada/m", shards(2))
    write_folder("out", SINGLE)
    assert "'model.safetensors'" in run("pull", "ada/m", "--to", "out", status=2).stderr
    assert read_folder("out") == SINGLE
    run("pull", "ada/m", "--to", "out", "--force-download")
    assert read_folder("out") == shards(2)


def test_a_first_pull_that_fails_shows_no_part_of_the_model(hub):
    files = SINGLE | {"config.json": b"{}", "linked/a.txt": b"a"}
    hub.add("ada/m", files)
    Path("out").mkdir()
    Path("elsewhere").mkdir()
    Path("out/linked").symlink_to("../elsewhere")
    hub.fail("download", *[Reply(503)] * 6)
    run("pull", "ada/m", "--to", "out", status=2)
    assert read_folder("out") == {}
    run("pull", "ada/m", "--to", "out")
    assert {name: Path("out", name).read_bytes() for name in files} == files


def test_offline_a_config_that_is_not_cached_is_not_done_without(hub):
    hub.add("ada/m", SINGLE | {"config.json": b"{}"})
    run("pull", "ada/m", "--include", "*.safetensors")
    assert "config.json" in run("convert", "ada/m", "out/", "--offline", status=2).stderr
