"""Whatever a file calls things, no terminal and no parser takes it for anything but text."""

import json
import subprocess
import unicodedata
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors.numpy
import yaml
from markdown_it import MarkdownIt
from onnx import helper

from support.command import COMMAND, convert, report, run
from support.graphs import save_onnx, value
from support.hub_fixtures import write_folder
from support.libraries import write_gguf
from support.outputs import openvino_graph, weights
from support.pages import Page

CONTROLS = "\x1b[2J\x1b]0;title\x07\x9b\r\x7f\u202e\u2066\u200f\u2028\nerror: forged"
MARKUP = "<img src=x>\"'&amp;]]>[a](b)*c*`d`: {e} #"
NAME = f"é{CONTROLS}{MARKUP}"
BROKEN = np.full((2, 32), np.nan, np.float32)


def assert_harmless(output):
    text = output.decode()
    for character in set(text) - {"\n"}:
        assert unicodedata.category(character) not in ("Cc", "Cf", "Zl", "Zp"), text
    assert "\nerror: forged" not in text, text


def safetensors_file():
    path = f"{NAME}.safetensors"
    safetensors.numpy.save_file({f"{NAME}.weight": BROKEN}, path, {NAME: NAME, "format": NAME})
    return path


def gguf_with_stray_bytes():
    def describe(writer):
        writer.add_string(f"{NAME}@@", f"{NAME}@@")

    write_gguf("m.gguf", {f"{NAME}@@.weight": BROKEN}, describe, NAME)
    Path("m.gguf").write_bytes(Path("m.gguf").read_bytes().replace(b"@@", b"\xff\xc2"))
    return "m.gguf"


def graph():
    nodes = [helper.make_node(NAME, [NAME, f"{NAME}w"], [f"{NAME}y"], NAME, domain=NAME)]
    ports = [value(name, BROKEN, [NAME, 32]) for name in [NAME, f"{NAME}y"]]
    return save_onnx("m.onnx", nodes, ports[:1], ports[1:], {f"{NAME}w": BROKEN})


def pipeline():
    index = {NAME: [NAME, NAME], f"{NAME}2": [NAME, NAME], "_class_name": NAME}
    config = {"model_type": NAME, "_class_name": NAME, "architectures": [NAME]}
    files = {"model_index.json": index, f"{NAME}/config.json": config}
    write_folder("m", {name: json.dumps(each).encode() for name, each in files.items()})
    return write_folder("m", {f"{NAME}/model.safetensors": weights(1), f"{NAME}.h5": b""})


def adapter():
    factors = {f"{NAME}.lora_{part}.weight": BROKEN for part in ["down", "up"]}
    factors[f"{NAME}.lora_up.weight"] = BROKEN.T.copy()
    metadata = {"ss_tag_frequency": json.dumps({NAME: {NAME: 3}}), "modelspec.trigger_phrase": NAME}
    safetensors.numpy.save_file(factors, "lora.safetensors", metadata)
    return "lora.safetensors"


def index_of_nothing():
    Path("m.index.json").write_text(json.dumps({"weight_map": {NAME: NAME}}))
    return "m.index.json"


@pytest.mark.parametrize(
    "make", [safetensors_file, gguf_with_stray_bytes, graph, pipeline, adapter, index_of_nothing]
)
def test_the_terminal_and_json(make):
    model = make()
    Path("other.safetensors").write_bytes(weights(1))
    said = b""
    for arguments in [
        ["inspect", model],
        ["inspect", model, "--stats", "--raw"],
        ["inspect", model, "--component", "none"],
        ["verify", model],
        ["verify", model, "--for", "llamacpp"],
        ["diff", model, "other.safetensors"],
        ["convert", model, "out.gguf", "--type", "q8_0", "--force"],
        ["convert", model, "out.safetensors", "--dry-run"],
        ["convert", model, "out/", "--force"],
        ["convert", "other.safetensors", "out.npz", "--lora", model, "--force"],
        ["lora", "convert", model, "out.pt", "--force"],
    ]:
        for form in [[], ["--json"]]:
            result = subprocess.run([COMMAND, *arguments, *form], capture_output=True, check=False)
            assert result.returncode in (0, 1, 2)
            assert_harmless(result.stdout + result.stderr)
            if form and result.returncode < 2:
                json.loads(result.stdout)
            said += result.stdout + result.stderr
    assert rb"\x1b[2J" in said


def test_json_gives_the_very_name():
    described = report("inspect", safetensors_file())
    assert described["tensors"][0]["name"] == f"{NAME}.weight"
    assert described["metadata"][NAME] == NAME
    assert "\ufffd" in report("inspect", gguf_with_stray_bytes())["tensors"][0]["name"]


def test_what_the_hub_says(hub):
    hub.add("ada/m", {NAME: b"x"})
    for arguments in [["pull", "ada/m"], ["pull", "ada/m", "--json"], ["inspect", "ada/m"]]:
        result = subprocess.run([COMMAND, *arguments], capture_output=True, check=False)
        assert_harmless(result.stdout + result.stderr)
    assert report("pull", "ada/m")["files"][0]["path"] == NAME


@pytest.mark.parametrize("make", [safetensors_file, gguf_with_stray_bytes])
def test_html(make):
    model = make()
    subprocess.run([COMMAND, "diff", model, model, "--html", "page.html"], check=False)
    assert_harmless(Path("page.html").read_bytes())
    elements = Page(Path("page.html").read_text()).elements
    assert "img" not in elements
    assert MARKUP in elements["td"][0]["text"]


def test_xml():
    tree = ElementTree.parse(path := openvino_graph("m", 1))
    name = f"é\n\t\u202e{MARKUP}"
    for layer in tree.iter("layer"):
        layer.set("name", name + layer.get("id"))
    tree.write(path, "utf-8")
    convert(path, "out.xml", "--type", "int8")
    names = [layer.get("name") for layer in ElementTree.parse("out.xml").iter("layer")]
    assert len(names) > len(list(tree.iter("layer")))
    assert all(name in each for each in names)


def test_yaml_and_markdown():
    folder = write_folder(NAME, {"README.md": yaml_block({"base_model": MARKUP})})
    Path(adapter()).rename(Path(folder, f"{NAME}.safetensors"))
    run("card", folder)
    _, front, body = Path(folder, "README.md").read_bytes().decode().split("---\n", 2)
    assert yaml.safe_load(front)["instance_prompt"] == NAME
    lines = [token.children for token in MarkdownIt().parse(body) if token.type == "inline"]
    assert {token.type for line in lines for token in line} == {"text", "link_open", "link_close"}
    assert MARKUP[:-2] in lines[0][0].content
    assert [token.content for token in lines[1]][1:3] == ["", MARKUP]


def yaml_block(fields):
    return f"---\n{yaml.safe_dump(fields)}---\n".encode()
