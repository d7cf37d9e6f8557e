"""The loopback Hub is only worth something if the real client works with it, and it can say no."""

import json
import urllib.error
import urllib.request

import pytest
from huggingface_hub import errors

from support.hub import STRANGER, TOKEN
from support.hub_fixtures import MIB, client, noise, read_folder, write_folder
from support.loopback import cut

FILES = {
    "README.md": b"---\nlicense: mit\n---\nText",
    "small.bin": noise(1000),
    "unet/large.safetensors": noise(11 * MIB + 1),
    "empty.bin": b"",
}


def test_huggingface_hub_uploads_lists_and_downloads(hub):
    api = client(hub)
    assert api.whoami()["name"] == "ada"
    assert api.create_repo("new", private=True).repo_id == "ada/new"
    api.create_repo("ada/new", exist_ok=True)
    api.create_branch("ada/new", branch="try/it")
    for _ in range(2):
        api.upload_folder(
            repo_id="ada/new", folder_path=write_folder("m", FILES), revision="try/it"
        )
    assert hub.repositories["ada/new"].private
    assert [len(hub.requests(route)) for route in ["upload", "complete", "commit"]] == [13, 1, 1]

    hub.page_length = 2
    folder = api.snapshot_download("ada/new", revision="try/it", cache_dir="cache")
    assert read_folder(folder) == FILES | {".gitattributes": b""}
    assert len(hub.requests("tree")) == 3


def test_huggingface_hub_resumes_a_dropped_download(hub):
    hub.add("ada/m", FILES)
    hub.fail("download", cut(10 * MIB + 5))
    client(hub).hf_hub_download("ada/m", "unet/large.safetensors", local_dir="m")
    assert read_folder("m") == {"unet/large.safetensors": FILES["unet/large.safetensors"]}
    assert "Range" in hub.requests("download")[1].headers


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"repo_id": "ada/missing"}, errors.RepositoryNotFoundError),
        ({"repo_id": "ada/private"}, errors.RepositoryNotFoundError),
        ({"repo_id": "ada/gated"}, errors.GatedRepoError),
        ({"revision": "v9"}, errors.RevisionNotFoundError),
        ({"filename": "absent"}, errors.EntryNotFoundError),
    ],
)
def test_huggingface_hub_understands_its_refusals(hub, arguments, error):
    hub.add("ada/m", FILES)
    hub.add("ada/private", FILES, private=True)
    hub.add("ada/gated", FILES, gated=True)
    usual = {"repo_id": "ada/m", "filename": "small.bin", "cache_dir": "cache", "token": STRANGER}
    with pytest.raises(error):
        client(hub).hf_hub_download(**usual | arguments)


def test_it_records_breaches_of_the_protocol(hub):
    hub.add("ada/m", FILES)
    lines = [
        {"key": "header", "value": {"summary": "Add"}},
        {"key": "lfsFile", "value": {"path": "a.bin", "oid": "0" * 64, "size": 1}},
    ]
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/x-ndjson"}
    for url, body, rule in [
        (hub.signed("/storage/0"), None, "the token was sent with a signed link"),
        (f"{hub.origin}/api/models/ada/m/commit/main", lines, "not in LFS"),
    ]:
        data = body and "\n".join(map(json.dumps, body)).encode()
        with pytest.raises(urllib.error.HTTPError):
            urllib.request.urlopen(urllib.request.Request(url, data, headers))
        assert rule in hub.violations.pop()
