"""A model of a known family is treated on the Hub as it is on disk."""

from pathlib import Path

import pytest
import transformers

from support.command import convert, refused, report, run
from support.hub import TOKEN
from support.hub_fixtures import read_folder
from support.loopback import Reply
from support.video_specimens import anima, save_pipeline

WEIGHTS = "model.safetensors"
TOKENIZER = {"tokenizer_config.json": b"{}", "spiece.model": b"pieces"}


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    folder = tmp_path_factory.mktemp("t5")
    config = transformers.T5Config(
        vocab_size=32, d_model=32, d_kv=8, d_ff=64, num_layers=1, num_heads=4
    )
    transformers.T5EncoderModel(config).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("place", ["", "/inner"])
def test_a_folder_on_the_hub_counts_as_a_folder(hub, t5, place):
    files = read_folder(t5)
    hub.add("ada/m", {f"{place}/{name}".lstrip("/"): data for name, data in files.items()})
    run("verify", f"hf://ada/m{place}", "--for", "transformers")
    run("verify", f"hf://ada/m{place}/{WEIGHTS}", "--for", "transformers", status=1)
    remote, local = convert(f"hf://ada/m{place}", "remote/"), convert(t5, "local/")
    assert remote["notes"] == local["notes"]
    assert read_folder("remote") == read_folder("local")


@pytest.mark.parametrize(("left_out", "family"), [("nothing", "anima"), ("text_", "cosmos")])
def test_a_denoiser_on_the_hub_takes_in_the_inner_model_beside_it(hub, left_out, family):
    files = read_folder(save_pipeline(anima()))
    hub.add("ada/m", {name: data for name, data in files.items() if not name.startswith(left_out)})
    convert("hf://ada/m/transformer", "out.gguf", "--for", "comfyui")
    assert report("inspect", "out.gguf")["recognised"][0]["family"] == family


def test_like_fetches_only_the_side_files(hub, t5):
    small = TOKENIZER | {"config.json": (t5 / "config.json").read_bytes()}
    others = [WEIGHTS, f"{WEIGHTS}.index.json", "tf_model.h5", "a.png", "a/b/c.json"]
    hub.add("ada/base", {}, private=True)
    hub.add("ada/base", small | dict.fromkeys(others, b"no"), "v2")
    command = ["convert", t5 / WEIGHTS, "--layout", "transformers", "--cache-dir", "given"]
    run(*command, "remote/", "--like", "hf://ada/base", "--revision", "v2", "--token", TOKEN)
    assert {request.match["path"] for request in hub.requests("resolve")} == set(small)
    assert read_folder("remote").items() >= TOKENIZER.items()

    hub.log.clear()
    run(*command, "offline/", "--like", "ada/base@v2", "--offline")
    run(*command, "local/", "--like", next(Path("given").glob("*/snapshots/*")))
    assert read_folder("remote") == read_folder("offline") == read_folder("local")
    assert not hub.log


def test_like_has_its_own_revision_and_folder(hub, t5):
    hub.add("ada/m", read_folder(t5), "v2")
    hub.add("ada/base", {f"t5/{name}": data for name, data in TOKENIZER.items()})
    command = ["convert", f"hf://ada/m/{WEIGHTS}", "out/", "--revision", "v2", "--like"]
    assert "is not a folder with configs" in refused(*command, "hf://ada/base/t5/spiece.model")
    hub.fail("describe", None, Reply(401, b"", {"X-Error-Code": "GatedRepo"}))
    assert "--like hf://ada/base: the repository is gated" in refused(*command, "hf://ada/base")
    report(*command, "hf://ada/base/t5")
    assert read_folder("out").items() >= TOKENIZER.items()
