"""Configs and their like as editors and Python save them, and arguments as people type them."""

import codecs
import json
import math
import resource
import struct
from pathlib import Path

import pytest
import torch

from support.adapters import merged, pair
from support.command import convert, refused, report, run
from support.faults import in_view
from support.hub_fixtures import write_folder
from support.libraries import assert_same, load, randn, save
from support.outputs import SHARDED, model_folder, openvino_graph, pipeline_folder, weights

TEXT = "é 猫 🐈"
FORMS = {
    "crlf": (b"", "utf-8"),
    "utf-8 with a mark": (codecs.BOM_UTF8, "utf-8"),
    "utf-16le with a mark": (codecs.BOM_UTF16_LE, "utf-16-le"),
    "utf-16be with a mark": (codecs.BOM_UTF16_BE, "utf-16-be"),
}


@pytest.fixture(params=FORMS)
def resave(request):
    mark, encoding = FORMS[request.param]

    def again(*paths):
        for path in map(Path, paths):
            path.write_bytes(mark + path.read_text().replace("\n", "\r\n").encode(encoding))

    return again


def write_json(path, value):
    Path(path).write_text(json.dumps(value, indent=2, ensure_ascii=False))
    return path


def test_configs_and_indexes(resave):
    convert(pipeline_folder("source", 1), "m/", *SHARDED)
    write_json("m/unet/config.json", {"name": TEXT, "limit": math.inf})
    index = Path("m/vae/model.safetensors.index.json")
    Path("m/vae/list").write_bytes(index.read_bytes())
    expected = [report("inspect", path, "--hash") for path in ["m", index, "m/vae/list"]]
    assert expected[0]["components"][0]["config"] == {"name": TEXT, "limit": None}
    resave(*Path("m").rglob("*.json"), "m/vae/list")
    assert [report("inspect", path, "--hash") for path in ["m", index, "m/vae/list"]] == expected


def test_an_adapter_s_config_gives_its_scale(resave):
    base, down, up = randn(8, 8), randn(2, 8, seed=1), randn(8, 2, seed=2)
    Path("lora").mkdir()
    factors = {"base_model.model.fc.lora_A.weight": down, "base_model.model.fc.lora_B.weight": up}
    save(factors, "lora/adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 1, "alpha_pattern": {"fc": 6}}
    resave(write_json("lora/adapter_config.json", config))
    result = merged({"fc.weight": base}, "lora")["fc.weight"]
    torch.testing.assert_close(result, base + 3 * up @ down)
    convert("lora", "one.safetensors")
    assert torch.equal(merged({"fc.weight": base}, "one.safetensors")["fc.weight"], result)


def test_an_openvino_graph(resave):
    convert(graph := openvino_graph("m", 1), "expected/")
    resave(graph)
    convert(graph, "out/")
    assert in_view("out") == in_view("expected")


def test_a_family(resave):
    family = {"name": "toy", "title": TEXT, "signs": {"original": ["a", "b"]}}
    resave(write_json("family.json", family))
    described = report("inspect", model_folder("m", 1), "--family", "family.json")
    assert described["recognised"][0]["title"] == TEXT


def test_a_card(resave):
    Path(model_folder("m", 1), "README.md").write_text(f"---\nlicense: mit\n---\n{TEXT}\n")
    resave("m/README.md")
    run("card", "m", "--base-model", "ada/base")
    text = Path("m/README.md").read_text()
    assert text.startswith('---\nlicense: mit\nbase_model: "ada/base"\n')
    assert text.endswith(f"---\n{TEXT}\n")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ('{"name": "é"}'.encode("cp1252"), "save it as UTF-8"),
        ('{"name": "x"}'.encode("utf-16")[:-1], "UTF-16 is damaged or cut off"),
        ('{"name": "\ud800x"}'.encode("utf-16", "surrogatepass"), "UTF-16 is damaged"),
        (b'{"name": "x"}\0', "a NUL byte"),
    ],
)
def test_what_cannot_be_read_is_named(contents, cause):
    write_folder(model_folder("m", 1), {"config.json": contents})
    error = refused("inspect", "m")
    assert "m/config.json" in error
    assert cause in error


@pytest.mark.parametrize("place", [0, 1, 2])
def test_editing_a_config_keeps_python_s_infinity(place):
    fields = [("limit", [0.0, math.inf]), ("inner", {"quantization_config": '",}'})]
    kept = dict(fields)
    fields.insert(place, ("quantization_config", {"skip": ["a", "b"]}))
    write_json(Path(model_folder("m", 1), "config.json"), dict(fields))
    convert("m", "out/", "--type", "f16")
    assert Path("out/config.json").read_text() == json.dumps(kept, indent=2)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b'{"a":' + b"[" * 90_000_000, "nested over 100 deep"),
        (lambda: b'{"a":[' + b"[]," * 30_000_000, ",000,000 values"),
        (lambda: b'{"a":"' + b"x" * 100_000_000, "100,000,000"),
    ],
    ids=["deep", "many", "long"],
)
def test_json_past_the_limits_is_refused_in_little_memory(make, cause):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))

    text = make()
    config = Path(write_folder(model_folder("m", 1), {"config.json": text}), "config.json")
    assert cause in refused("inspect", "m", preexec_fn=cap)
    config.write_bytes(struct.pack("<Q", len(text)) + text)
    assert cause in refused("inspect", config, preexec_fn=cap)
    config.unlink()


@pytest.mark.parametrize(
    "name", ["my models", "модель", "模型 🐈", "نموذج", "a:b", "50%#?[x]*", "{}"]
)
def test_paths_in_any_script(name):
    convert(model_folder(name, 1), f"{name}/{name}.safetensors", *SHARDED)
    convert(f"{name}/{name}.safetensors.index.json", f"{name} 2/")
    assert_same(load(f"{name} 2/model.safetensors"), load(f"{name}/model.safetensors"))


@pytest.mark.parametrize(
    ("name", "ending", "strength"),
    [
        ("12:30/style.safetensors", "", 1),
        ("12:30/style.safetensors", ":0.5", 0.5),
        ("C:\\my loras\\style.safetensors", ":-2", -2),
        ("style:2", "", 1),
        ("style:2", ":0.5", 0.5),
    ],
)
def test_a_colon_in_a_lora_s_path(name, ending, strength):
    factors, change = pair("fc", 8, 8)
    write_folder(".", {name: Path(save(factors, "lora.safetensors")).read_bytes()})
    result = merged({"fc.weight": torch.zeros(8, 8)}, name + ending)["fc.weight"]
    torch.testing.assert_close(result, strength * change)


@pytest.mark.parametrize(
    ("typed", "size"),
    [("8GB", 8 * 10**9), ("8 gib", 8 << 30), ("7.5G", 75 * 10**8), (" .5 Mi", 1 << 19)],
)
def test_sizes(typed, size):
    def shards(total):
        """Of a model of zeros that take no room on the disk."""
        header = {
            "a": {"dtype": "U8", "shape": [total - 1], "data_offsets": [0, total - 1]},
            "b": {"dtype": "U8", "shape": [1], "data_offsets": [total - 1, total]},
        }
        with open("m.safetensors", "wb") as file:
            file.write(struct.pack("<Q", 256) + json.dumps(header).encode().ljust(256))
            file.truncate(8 + 256 + total)
        plan = convert("m.safetensors", "out.safetensors", "--shard-size", typed, "--dry-run")
        return len({tensor["file"] for tensor in plan["tensors"]})

    assert (shards(size), shards(size + 1)) == (1, 2)


@pytest.mark.parametrize("typed", ["7,5G", "8 gigs", "-1G", "0"])
def test_what_is_no_size(typed):
    Path("m.safetensors").write_bytes(weights(1))
    assert "such as 500MB" in refused("convert", "m.safetensors", "out.gguf", f"--size={typed}")
