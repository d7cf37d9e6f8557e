"""Selecting, renaming, and metadata across formats."""

import gguf
import pytest
from safetensors.torch import save_file

from support.command import convert, refused, report, run
from support.libraries import assert_same, gguf_fields, randn, read, save, write_gguf

WEIGHTS = {
    name: randn(2, seed=i) for i, name in enumerate(["model.a.model.w", "model.b.w", "vae.w"])
}


def test_include_exclude_and_rename():
    save(WEIGHTS, "in.safetensors")
    edited = read(
        "in.safetensors",
        "--include",
        "model.*",
        "--include",
        "v?e.[wx]",
        "--exclude",
        "*.b.*",
        "--rename",
        "model.=",
        "--rename",
        "^vae=first",
    )
    assert_same(edited, {"a.model.w": WEIGHTS["model.a.model.w"], "first.w": WEIGHTS["vae.w"]})


def test_edits_that_miss_or_collide_are_reported():
    arguments = ["convert", save(WEIGHTS, "in.safetensors"), "out.gguf"]
    assert "leave no tensor" in refused(*arguments, "--include", "model")
    assert "two tensors the name 'vae.w'" in refused(*arguments, "--rename", "model.b=vae")
    warnings = run(*arguments, "--exclude", "x*", "--rename", "y=z").stderr
    assert warnings.count("matches no tensor") == 2


@pytest.mark.parametrize("kind", ["safetensors", "gguf", "pt", "pdparams", "npz"])
def test_metadata_carries_across_formats(kind):
    metadata = {"title": "naïve 猫", "config": '{"a": 1}'}
    save_file(WEIGHTS, "in.safetensors", metadata)
    convert("in.safetensors", f"middle.{kind}", "--set", "added=a=b")
    convert(f"middle.{kind}", "out.gguf")
    assert gguf_fields("out.gguf").items() >= (metadata | {"added": "a=b"}).items()


def test_set_keeps_or_takes_a_type():
    write_gguf("in.gguf", {}, lambda writer: writer.add_uint32("layers", 2))
    convert("in.gguf", "out.gguf", "--set", "layers=3", "--set", "eps:f32=0.5", "--set", "plain=7")
    fields = gguf.GGUFReader("out.gguf").fields
    assert [
        (fields[key].types[0].name, fields[key].contents()) for key in ["layers", "eps", "plain"]
    ] == [("UINT32", 3), ("FLOAT32", 0.5), ("STRING", "7")]
    assert "'-1' is not of type u32" in refused(
        "convert", "in.gguf", "bad.gguf", "--set", "layers=-1"
    )


@pytest.mark.parametrize(
    ("output", "options", "holds"),
    [
        ("out.safetensors", [], True),
        ("out.safetensors", ["--type", "f16"], False),
        ("out.safetensors", ["--exclude", "vae.*"], False),
        ("out.safetensors", ["--rename", "vae=a"], False),
        ("out.gguf", [], False),
    ],
)
def test_hashes_are_dropped_once_they_no_longer_hold(output, options, holds):
    save_file(
        WEIGHTS,
        "in.safetensors",
        {"modelspec.hash_sha256": "0x1", "sshs_model_hash": "2", "title": "t"},
    )
    notes = convert("in.safetensors", output, *options)["notes"]
    metadata = report("inspect", output)["metadata"]
    assert ["modelspec.hash_sha256" in metadata, "sshs_model_hash" in metadata, not notes] == [
        holds
    ] * 3
    assert metadata["title"] == "t"


@pytest.mark.parametrize("value", ["v2", "pd"])
def test_a_checkpoint_s_own_format_key_is_no_framework_s_name(value):
    weights = {"to_q.weight": randn(4, 4)}
    assert_same(read(save(weights | {"format": value}, "in.pt")), weights)
    assert report("inspect", "read.safetensors")["metadata"]["format"] == "pt"
