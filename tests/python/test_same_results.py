"""One request gives one result, through the command, Python and `run_json`."""

import json
import pkgutil
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import weightcast
from support import graphs, pipelines
from support.adapters import pair
from support.command import report
from support.hub import TOKEN
from support.hub_fixtures import hub, read_folder
from support.libraries import randn, save
from support.running import runtimes_of_this_environment
from weightcast import _core
from weightcast.options import run_of

__all__ = ["hub", "runtimes_of_this_environment"]

SCHEMA = json.loads(_core.commands_json())
WEIGHTS = {"a.weight": randn(64, 256), "b.weight": randn(64, 256, seed=1), "b.bias": randn(64)}
LORA = {"source": "lora.safetensors", "out": "out/lora.safetensors"}
REQUESTS = {
    "inspect": {"source": "base", "prefix": "b.", "hash": True, "variant": "alt"},
    "convert": {
        "source": "base",
        "out": "out/model.gguf",
        "type": "q4_k",
        "rules": {"^c": "q8_0", "^[ac]": "q5_0"},
        "rename": {"b.": "c."},
        "exclude": ["*.bias"],
        "set": {"k": "v"},
        "loras": ["lora.safetensors:0.5"],
        "lora_alpha": [8],
        "threads": 1,
    },
    "diff": {
        "a": "base",
        "b": "tuned.safetensors",
        "loras": ["lora.safetensors"],
        "tolerance": 0.01,
        "html": "out/page.html",
    },
    "verify": {"source": "base", "variant": "alt"},
    "lora convert": LORA | {"dialect": "comfyui", "base": "base", "type": "f16"},
    "lora combine": {"loras": ["lora.safetensors:0.5", "lora.safetensors"], "out": LORA["out"]},
    "lora resize": LORA | {"rank": 2, "target": "comfyui", "base": "base", "lora_alpha": [8]},
    "lora extract": {"original": "base", "tuned": "tuned.safetensors", "out": LORA["out"]},
    "pull": {"repository": "ada/m", "to": "out", "include": ["*.alt.*"]},
    "push": {
        "path": "base",
        "repository": "new",
        "token": TOKEN,
        "license": "mit",
        "dry_run": True,
    },
    "card": {"path": "tuned.safetensors", "prompt": "sks dog", "dry_run": True},
}


def by_command(verb, request):
    line = verb.split()
    for option in SCHEMA[verb]["options"]:
        given = request.get(option["key"], [])
        if isinstance(given, dict):
            given = [f"{key}={value}" for key, value in given.items()]
        for value in given if isinstance(given, list) else [given]:
            line += [
                each for each in (option["flag"], value) if each is not None and each is not True
            ]
    return report(*line)


def by_python(verb, request):
    return pkgutil.resolve_name("weightcast:" + verb.replace(" ", "."))(**request)


def by_json(verb, request):
    return json.loads(_core.run_json(verb, json.dumps(request), run_of({})))


def result_of(way, verb, request):
    """The report without its times, and the files that were written."""
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    document = {key: value for key, value in way(verb, request).items() if "seconds" not in key}
    return document, {path.name: path.read_bytes() for path in Path("out").glob("[!.]*")}


def test_every_verb_is_tried():
    assert SCHEMA.keys() == REQUESTS.keys() | {"run", "generate"}


@pytest.mark.parametrize("verb", REQUESTS)
def test_a_verb_gives_one_result(verb, hub):
    lora, change = pair("lora_unet_a", 64, 256)
    Path("base").mkdir()
    save(WEIGHTS, "base/model.safetensors")
    save({"b.weight": randn(2, 2)}, "base/model.alt.safetensors")
    save(WEIGHTS | {"a.weight": WEIGHTS["a.weight"] + change.float()}, "tuned.safetensors")
    save(lora, "lora.safetensors")
    hub.add("ada/m", read_folder("base"))
    expected = result_of(by_command, verb, REQUESTS[verb])
    assert result_of(by_python, verb, REQUESTS[verb]) == expected
    assert result_of(by_json, verb, REQUESTS[verb]) == expected


@pytest.mark.parametrize("weights", [{"weights": "tuned"}, {}])
def test_a_variant_picks_the_checkpoint_or_else_the_graph(weights):
    plain, other, tuned, x = (randn(8, 8, seed=seed).numpy() for seed in range(4))
    for folder in ("export", "tuned"):
        Path(folder).mkdir()
    graphs.save_matmul("export/model.onnx", plain)
    graphs.save_matmul("export/model_fp16.onnx", other)
    (name,) = weightcast.open("export")
    weightcast.save({name: plain}, "tuned/model.safetensors")
    weightcast.save({name: tuned}, "tuned/model.fp16.safetensors")
    np.save("x.npy", x)

    options = weights | {"variant": "fp16"}
    request = {"source": "export", "input": "x.npy", "output": "out/y.npy"} | options
    assert result_of(by_command, "run", request) == result_of(by_json, "run", request)
    y = weightcast.Session.from_pretrained("export", **options)(x=x)["y"]
    assert np.array_equal(y, np.load("out/y.npy"))
    np.testing.assert_allclose(y, x @ (tuned if weights else other), atol=1e-5)


@pytest.mark.other_environment
def test_generate_gives_one_picture():
    source = str(pipelines.exported("sd1", "onnx"))
    options = {"prompt": pipelines.PROMPTS[0], "steps": 2, "seed": 2**63 + 1}
    request = {"source": source, "output": "out/a.png"} | options
    assert result_of(by_command, "generate", request) == result_of(by_json, "generate", request)
    (picture,) = weightcast.Pipeline.from_pretrained(source)(**options)
    assert np.array_equal(picture, Image.open("out/a.png"))


def test_a_folder_of_peft_folders_is_inspected_everywhere():
    for component in ("unet", "text_encoder"):
        folder = Path("adapters", component)
        folder.mkdir(parents=True)
        (folder / "adapter_config.json").write_text('{"peft_type":"LORA","r":2,"lora_alpha":2}')
        factors = {"fc.lora_A.weight": randn(2, 8), "fc.lora_B.weight": randn(8, 2)}
        save(factors, str(folder / "adapter_model.safetensors"))
    found, *others = (
        way("inspect", {"source": "adapters"}) for way in (by_command, by_python, by_json)
    )
    assert others == [found, found]
    assert {each["name"].split("/")[0] for each in found["tensors"]} == {"unet", "text_encoder"}
    assert found["lora"]["ranks"] == [{"rank": 2, "modules": 2}]
