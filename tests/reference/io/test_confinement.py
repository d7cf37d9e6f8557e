"""A download cannot lead to the files around it, by a path or by a link."""

import json
import os
import pickle
import shutil
import subprocess
from pathlib import Path

import pytest

from support.command import convert, refused, run, tensors
from support.faults import in_view
from support.hub_fixtures import write_folder
from support.outputs import (
    SHARDED,
    model_folder,
    onnx_graph,
    openvino_graph,
    pipeline_folder,
    weights,
)


def sharded(folder, value):
    convert(model_folder("source", value), f"{folder}/", *SHARDED)
    return folder


def with_tokenizer(folder, value):
    return write_folder(pipeline_folder(folder, value), {"tokenizer/vocab.txt": b"a\n"})


def exported(folder, value):
    onnx_graph(folder, value)
    return write_folder(folder, {"vocab.txt": b"a\n"})


PARTS = [
    (sharded, "model-00002-of-00002.safetensors"),
    (sharded, "config.json"),
    (onnx_graph, "data"),
    (openvino_graph, "m.bin"),
    (exported, "vocab.txt"),
    (with_tokenizer, "tokenizer"),
    (with_tokenizer, "model_index.json"),
]


@pytest.mark.parametrize(("make", "name"), PARTS)
def test_a_link_out_of_the_folder_is_refused_unless_the_user_vouches(make, name, monkeypatch):
    model = make("m", 1)
    convert(model, "expected/")
    os.rename(f"m/{name}", "m-private")
    os.symlink("../m-private", f"m/{name}")
    assert "outside the model's folder" in refused("convert", model, "out/")
    monkeypatch.setenv("WEIGHTCAST_FOLLOW_LINKS", "1")
    convert(model, "out/")
    assert in_view("out") == in_view("expected")


@pytest.mark.parametrize(("make", "name"), PARTS)
def test_a_link_within_the_folder_and_a_link_to_the_folder_are_followed(make, name):
    model = make("m", 1)
    convert(model, "expected/")
    os.rename(f"m/{name}", "m/.moved")
    os.symlink(".moved", f"m/{name}")
    os.rename("m", "another disk")
    os.symlink("another disk", "m")
    convert(model, "out/")
    assert in_view("out") == in_view("expected")


@pytest.mark.parametrize("make", [sharded, exported, with_tokenizer])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_snapshot_in_the_hub_s_cache_is_all_links(hub, make, is_shared):
    hub.add("ada/m", in_view(make("m", 1)))
    snapshot = run("pull", "ada/m").stdout.strip()
    # huggingface_hub may keep a blob where repositories share it.
    for blob in list(Path("home/hub/models--ada--m/blobs").iterdir()) if is_shared else []:
        shared = Path("home/hub/blobs", blob.name, "contents")
        shared.parent.mkdir(parents=True)
        blob.symlink_to(blob.rename(shared).resolve())
    convert("m", "expected/")
    convert(snapshot, "out/")
    assert in_view("out") == in_view("expected")


@pytest.mark.parametrize(
    "name", ["a/../../x.safetensors", "..\\x.safetensors", "C:/x.safetensors", "x\0", "", 7]
)
def test_an_index_names_only_files_inside(name):
    Path("x.safetensors").write_bytes(weights(1))
    index = json.dumps({"weight_map": {"a": name}}).encode()
    write_folder("m", {"model.safetensors.index.json": index, "a/file": b""})
    assert "not a file inside" in refused("inspect", "m")


def test_a_component_is_a_folder_of_the_pipeline():
    model_folder("outside", 2)
    index = Path(pipeline_folder("m", 1), "model_index.json")
    names = ["../outside", str(Path("outside").resolve())]
    index.write_text(json.dumps({name: ["diffusers", "A"] for name in ["unet", *names]}))
    assert sorted(tensors("m")) == ["unet/a", "unet/b"]
    for name in names:
        assert "has no component" in refused("inspect", "m", "--component", name)


def test_writing_does_not_follow_a_link_out_of_the_output():
    shared = in_view(model_folder("shared", 1))
    shutil.rmtree(f"{pipeline_folder('out', 1)}/vae")
    os.symlink("../shared", "out/vae")
    assert "out/vae is a link" in refused("convert", pipeline_folder("m", 2), "out/", "--force")
    os.remove("out/vae")
    os.remove("out/unet/model.safetensors")
    os.symlink("../../shared/model.safetensors", "out/unet/model.safetensors")
    convert("m", "out/")
    assert in_view("shared") == shared


def test_components_may_share_a_file():
    pipeline_folder("m", 1)
    os.remove("m/vae/config.json")
    os.symlink("../unet/config.json", "m/vae/config.json")
    convert("m", "out/")
    assert Path("out/vae/config.json").read_text() == Path("m/unet/config.json").read_text()


def test_a_download_of_an_older_huggingface_hub_links_to_the_cache():
    convert(sharded("m", 1), "expected/")
    shard, blob = Path("m", PARTS[0][1]), Path("cache/models--ada--m/blobs", "0" * 64)
    blob.parent.mkdir(parents=True)
    shard.symlink_to(shard.rename(blob).resolve())
    convert("m", "out/")
    assert in_view("out") == in_view("expected")


def linked_tree(folder, copy):
    subprocess.run(["cp", "-rs", Path(folder).resolve(), copy], check=True)
    return copy


@pytest.mark.parametrize("make", [sharded, exported, with_tokenizer])
def test_a_tree_of_links_is_read_as_its_original(make):
    Path("disk").mkdir()
    original = write_folder(make("disk/m", 1), {"notes.txt": b"mine", "samples/a.png": b"x"})
    convert(original, "expected/")
    convert(linked_tree(original, "m"), "out/")
    run("verify", "m")
    assert in_view("out") == in_view("expected")


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (sharded, "model-00002-of-00002.safetensors"),
        (sharded, "model.safetensors.index.json"),
        (exported, "vocab.txt"),
        (with_tokenizer, "tokenizer"),
        (with_tokenizer, "vae"),
    ],
)
def test_a_part_may_move_to_another_disk_under_its_name(make, name):
    convert(make("m", 1), "expected/")
    Path("disk").mkdir()
    os.rename(f"m/{name}", f"disk/{name}")
    os.symlink(f"../disk/{name}", f"m/{name}")
    convert("m", "out/")
    run("verify", "m")
    assert in_view("out") == in_view("expected")


PRIVATE = {
    "config.json": b'{"auths": {"registry": "secret"}}',
    "README.md": b"# My secret plans\n",
    "notes.txt": b"secret",
    "tokenizer.json": b"secret",
    "taxes.pdf": b"secret",
    "letter.txt": b"secret",
    "model.safetensors": weights(2),
}


@pytest.mark.parametrize("name", ["config.json", "README.md", "notes.txt", "tokenizer.json"])
@pytest.mark.parametrize("with_weights", [False, True])
def test_the_same_name_does_not_open_a_private_file(name, with_weights):
    write_folder("private", PRIVATE)
    model_folder("m", 1)
    for each in [name, "model.safetensors"][: 1 + with_weights]:
        Path("m", each).unlink(missing_ok=True)
        Path("m", each).symlink_to(f"../private/{each}")
    assert "outside the model's folder" in refused("convert", "m", "out/")


def test_a_private_pickle_does_not_pass_for_weights():
    Path("cookies.pkl").write_bytes(pickle.dumps({"session": "secret"}))
    os.symlink("cookies.pkl", "pytorch_model.bin")
    assert "without tensors" in refused("convert", "pytorch_model.bin", "out.safetensors")


def test_an_archive_cannot_mirror_the_folder_that_it_is_unpacked_in():
    write_folder("downloads", {"model.safetensors": weights(1), "notes.txt": b"secret"})
    Path("downloads/m").mkdir()
    for name in ["model.safetensors", "notes.txt"]:
        Path("downloads/m", name).symlink_to(f"../{name}")
    assert "outside the model's folder" in refused("convert", "downloads/m", "out/")


def test_a_component_cannot_be_a_link_to_a_private_folder_with_weights():
    write_folder("private", PRIVATE)
    shutil.rmtree(f"{pipeline_folder('m', 1)}/vae")
    os.symlink("../private", "m/vae")
    assert "outside the model's folder" in refused("convert", "m", "out/")


def test_a_dead_link_stops_a_conversion_only_if_a_loader_would_miss_the_file():
    os.symlink("nowhere", f"{model_folder('m', 1)}/debug.log")
    convert("m", "fine/")
    os.symlink("nowhere", "m/vocab.json")
    assert "m/vocab.json is a link to a missing file" in refused("convert", "m", "out/")


def test_a_tokenizer_s_folder_may_have_another_name():
    tokenizer = {"tokenizer_config.json": b"{}", "vocab.txt": b"a\n"}
    os.symlink(f"../{write_folder('clip', tokenizer)}", f"{pipeline_folder('m', 1)}/tokenizer")
    convert("m", "out/")
    assert in_view("out/tokenizer") == tokenizer


def test_a_graph_and_its_data_may_be_linked_from_a_folder_of_many():
    convert(openvino_graph(write_folder("disk", PRIVATE), 1), "expected.npz")
    for name in ["m.xml", "m.bin"]:
        os.symlink(f"disk/{name}", name)
    convert("m.xml", "out.npz")
    assert Path("out.npz").read_bytes() == Path("expected.npz").read_bytes()
