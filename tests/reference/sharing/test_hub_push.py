from pathlib import Path

import pytest
from huggingface_hub import ModelCard

from support.adapters import pair
from support.command import report, run
from support.hub import STRANGER, TOKEN, sha256
from support.hub_fixtures import MIB, client, noise, read_folder, weights, write_folder
from support.libraries import save
from support.loopback import Reply, cut

FILES = {
    "model.safetensors": weights(4),
    "parts/large 中.bin": noise(11 * MIB + 1),
    "parts/twin.bin": weights(4),
    "config.json": b"{}",
    "empty.bin": b"",
}
LEFTOVERS = [
    ".env",
    "checkpoint-500/optimizer.bin",
    "logs/events",
    "model_cache/blob",
    "unet/.env",
    "unet/model_cache/blob",
    "validation_images/0.png",
]


@pytest.fixture(autouse=True)
def _logged_in(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    write_folder("m", FILES)


def landed(hub, revision="main"):
    contents = hub.repositories["ada/m"].contents(revision)
    return {name: data for name, data in contents.items() if name != ".gitattributes"}


def push(*options):
    return report("push", "m", "ada/m", "--no-card", *options)


def failure(*options):
    return run("push", "m", "ada/m", *options, status=2).stderr


def test_a_folder_goes_up_in_one_commit_and_comes_back_through_huggingface_hub(hub):
    write_folder("m", dict.fromkeys([*LEFTOVERS, ".git/HEAD", ".cache/huggingface/x"], b"no"))
    before = read_folder("m")
    result = report("push", "m", "m", "--private", "--message", 'Add "it"', "--license", "mit")
    repository = hub.repositories["ada/m"]
    assert repository.private
    assert repository.messages[1:] == ['Add "it"']
    assert (result["repository"], result["commit"]) == ("ada/m", repository.refs["main"])
    assert result["left_out"] == LEFTOVERS
    assert [len(hub.requests(route)) for route in ["whoami", "upload", "verify"]] == [1, 13, 2]
    assert read_folder("m") == before

    back = read_folder(client(hub).snapshot_download("ada/m", local_dir="back", cache_dir="cache"))
    assert ModelCard(back.pop("README.md").decode()).data.license == "mit"
    assert back == FILES | {".gitattributes": b""}


def test_what_is_there_is_not_sent_again(hub):
    run("push", "m", "ada/m")
    hub.log.clear()
    assert "has these files already" in run("push", "m", "ada/m").stdout
    assert not hub.requests("commit")
    Path("m/parts/large 中.bin").rename("m/parts/moved.bin")
    Path("m/config.json").write_text("{ }")
    sent = [file["path"] for file in push()["files"] if file["transferred"]]
    assert sent == ["config.json", "parts/moved.bin"]
    assert not hub.requests("upload")
    assert landed(hub)["parts/moved.bin"] == FILES["parts/large 中.bin"]


def test_a_dry_run_lists_and_changes_nothing(hub, monkeypatch):
    assert "would upload 6 files" in run("push", "m", "m", "--dry-run").stdout
    assert not hub.repositories
    hub.add("ada/m", {"config.json": b"{}"})
    lines = run("push", "m", "m", "--dry-run").stdout.splitlines()
    assert [line.split()[-1] for line in lines if "already there" in line] == ["config.json"]
    assert len(hub.repositories["ada/m"].commits) == 1
    assert not hub.objects
    hub.log.clear()
    monkeypatch.delenv("HF_TOKEN")
    assert "would upload 6 files" in run("push", "m", "m", "--dry-run").stdout
    assert not hub.log


def test_filters_and_gitignore(hub):
    write_folder("m", dict.fromkeys(LEFTOVERS, b"x") | {".gitignore": b"*.json\n"})
    includes = ["*.bin", "logs/", "*.json", ".gitignore"]
    result = push(*[f"--include={glob}" for glob in includes], "--exclude", "parts/*")
    assert set(landed(hub)) == {".gitignore", "empty.bin", "logs/events"}
    assert "config.json" in result["left_out"]


def test_a_file_a_branch_and_a_path(hub):
    for address in ["ada/m@try/it", "hf://ada/m@try%2Fit/v2", "hf://ada/m@try%2Fit/b.safetensors"]:
        run("push", "m/model.safetensors", address)
    assert landed(hub) == {}
    assert set(landed(hub, "try/it")) == {
        "README.md",
        "model.safetensors",
        "v2/model.safetensors",
        "b.safetensors",
    }


def test_hundreds_of_files_go_in_batches(hub):
    files = {f"{i}.bin": b"%d" % i for i in range(260)}
    run("push", write_folder("many", files), "ada/m", "--no-card")
    assert landed(hub) == files
    assert [len(hub.requests(route)) for route in ["preupload", "batch", "commit"]] == [2, 2, 1]


@pytest.mark.parametrize(
    "route", ["create", "preupload", "batch", "upload", "complete", "verify", "commit"]
)
def test_every_step_is_retried(hub, route):
    hub.fail(route, Reply(500), Reply(429), Reply(200, b"{}", cut_at=0))
    push()
    assert landed(hub) == FILES
    assert not hub.faults[route]


def test_expired_links_are_renewed(hub):
    hub.fail("upload", None, None, lambda serve: hub.links.clear() or serve())
    push()
    assert landed(hub) == FILES
    assert len(hub.requests("batch")) > 1


@pytest.mark.parametrize("fault", [cut(0, stalls=True), lambda serve: serve() and Reply(504)])
def test_a_commit_that_landed_unheard_is_not_made_twice(hub, monkeypatch, fault):
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1")
    hub.fail("commit", fault)
    result = push()
    assert result["commit"] == hub.repositories["ada/m"].refs["main"]
    assert all(file["transferred"] for file in result["files"])
    assert len(hub.requests("commit")) == 1
    assert landed(hub) == FILES


def test_a_commit_that_lands_late_is_not_made_twice(hub):
    late = []
    hub.fail("commit", lambda serve: late.append(serve) or Reply(504))
    hub.fail("commit", lambda serve: late[0]() and serve())
    push()
    assert len(hub.repositories["ada/m"].commits) == 2


def test_a_commit_by_someone_else_is_kept(hub):
    hub.fail("commit", lambda serve: hub.add("ada/m", {"theirs": b"x"}) and serve())
    push()
    assert landed(hub) == FILES | {"theirs": b"x"}


def test_a_file_that_changes_is_not_committed(hub):
    hub.fail("batch", lambda serve: Path("m/config.json").write_text("[]") and serve())
    assert "config.json changed during the upload" in failure()
    assert landed(hub) == {}


def test_an_object_that_lfs_refuses_is_named(hub):
    refusal = {"oid": sha256(weights(4)), "error": {"code": 422, "message": "Over quota"}}
    hub.fail("batch", Reply.json({"objects": [refusal]}))
    assert "will not take 'model.safetensors': Over quota" in failure()
    assert landed(hub) == {}


def test_refusals_come_before_any_upload(hub, monkeypatch):
    assert '"license" must be one of' in failure("--license", "mine")
    assert "may not create a model" in failure("--token", STRANGER)
    assert not hub.repositories
    hub.add("ada/m", {})
    assert "the repository is public, so nothing was uploaded" in failure("--private")
    assert "check the rights of the token from --token" in failure("--token", STRANGER)
    assert "has no file to upload" in failure("--exclude", "*")
    for absent in ["absent", "absent/"]:
        assert f"there is no {absent} to upload" in run("push", absent, "ada/m", status=2).stderr
    for command in [["push", "hf://ada/m", "ada/copy"], ["card", "hf://ada/m"]]:
        assert "fetch hf://ada/m first" in run(*command, status=2).stderr
    monkeypatch.delenv("HF_TOKEN")
    assert "push needs a token" in failure()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "offline mode is on" in failure("--token", TOKEN)
    assert not hub.objects


def test_the_repository_s_readme_keeps_its_text_and_gains_the_base_s_licence(hub):
    hub.add("bob/base", {"README.md": b"---\nlicense: openrail++\n---\n"})
    hub.add("ada/m", {"README.md": b"# Written on the website\n"})
    run("push", "m", "ada/m", "--base-model", "bob/base")
    card = ModelCard(landed(hub)["README.md"].decode())
    assert card.text == "# Written on the website\n"
    assert (card.data.base_model, card.data.license) == ("bob/base", "openrail++")


def test_a_card_made_earlier_learns_where_it_lives(hub):
    run("card", "m", "--prompt", "sks dog")
    run("push", "m", "m")
    card = ModelCard(landed(hub)["README.md"].decode())
    assert card.data.instance_prompt == "sks dog"
    assert "hf://ada/m/model.safetensors" in card.text


def test_files_that_are_no_model_go_without_a_card(hub):
    result = report("push", write_folder("other", {"notes.txt": b"x"}), "ada/m")
    assert landed(hub) == {"notes.txt": b"x"}
    assert "says nothing of the weights" in result["notes"][0]


def test_the_card_names_only_what_goes_and_a_later_picture_leaves_it_alone(hub):
    Path("loras").mkdir()
    for name in ("a-private", "b"):
        save(pair("lora_unet_a", 4, 4)[0], f"loras/{name}.safetensors")
    run("push", "loras", "ada/m", "--exclude", "a-*", "--base-model", "x/sdxl")
    card = landed(hub)["README.md"]
    assert b"b.safetensors" in card
    assert b"private" not in card
    Path("sample.png").write_bytes(b"picture")
    run("push", "sample.png", "ada/m", "--base-model", "x/sdxl")
    assert landed(hub)["README.md"] == card
