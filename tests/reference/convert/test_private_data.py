"""Credentials and local paths stay out of outputs, and what loaders and people read stays in."""

import argparse
import json
from pathlib import Path

import gguf
import numpy as np
import pytest
import safetensors.numpy
import torch
import yaml

from support.command import convert, refused, run
from support.hub_fixtures import read_folder, weights, write_folder

TOKEN = "hf_" + "MadeUp" * 6
KEY = "0123456789abcdef" * 2
CACHED = "/home/jane/.cache/huggingface/hub/models--ada--base/snapshots/0123"


def metadata_of(path):
    with safetensors.safe_open(path, "numpy") as file:
        return {key: value for key, value in file.metadata().items() if key != "format"}


def converted(metadata, *options, names=("a.weight",)):
    """The metadata that comes out, and the notes."""
    tensors = {name: np.ones((4, 4), np.float32) for name in names}
    safetensors.numpy.save_file(tensors, "in.safetensors", metadata)
    notes = convert("in.safetensors", "out.safetensors", *options)["notes"]
    return metadata_of("out.safetensors"), "\n".join(notes)


@pytest.mark.parametrize("output", ["out.safetensors", "out.gguf", "out.pt", "out/"])
def test_a_checkpoint_s_arguments_lose_their_secrets(output):
    private = {"hub_token": TOKEN, "wandb_api_key": KEY, "data_dir": "/cluster7/jane/photos"}
    arguments = argparse.Namespace(**private, argv=["--password", "opensesame"], name="my-run")
    torch.save({"model": {"a.weight": torch.ones(4, 32)}, "args": arguments}, "in.pt")
    told = run("convert", "in.pt", output).stderr
    written = Path(output.replace("/", "/model.safetensors")).read_bytes()
    assert b"my-run" in written
    assert b"opensesame" not in written
    for key, value in private.items():
        assert value.encode() not in written
        assert value not in told
        assert key in told


def test_whole_values_go_with_their_keys():
    private = {
        "note": TOKEN,
        "a": "ghp_" + "MadeUp" * 6,
        "b": "sk-proj-" + "MadeUp" * 6,
        "c": "AKIA" + "MADEUP00" * 2,
        "awsSecretAccessKey": "made/up+value",
        "db.password": "made up",
        "token": KEY,
        "d": "/Users/Jane Doe/My Photos",
        "e": r"D:\training\jane",
        "f": r"\\nas\jane\photos",
        "g": "~/photos",
        "h": "file:///C:/Users/jane",
        "i": "/content/drive/MyDrive/jane",
        "j": "/home/张三/jane",
        "k": "/Users/Émile/jane",
        "l": r"D:\训练\jane\m",
        "m": "/home1/jane/m",
        "n": "/c/Users/jane/m",
        "pretrained": "/root/jane",
        "chat_template_path": "/home/jane/t.jinja",
        "added_tokens_file": "/home/jane/t.json",
        "best./home/jane/1.ckpt": "0.25",
    }
    kept, notes = converted(private)
    assert kept == {}
    assert "jane" not in notes


def test_what_loaders_and_people_read_stays():
    ordinary = {
        "ss_tag_frequency": '{"10_sks":{"password": 3, ":/": 1, "top secret: area51base":2}}',
        "modelspec.trigger_phrase": f"victorias secret: angel2024, key: {KEY}",
        "modelspec.title": "/imagine/a fox.png",
        "modelspec.tags": '["/data/punk", "fox"]',
        "modelspec.description": r"Put it in C:\ComfyUI\models or ~/loras. The secret: low CFG.",
        "modelspec.author": "/u/ada",
        "modelspec.predict_key": "epsilon",
        "modelspec.usage_hint": "See https://example.com/home/ada/guide; set HF_TOKEN=hf_xxx",
        "tokenizer.chat_template": "{{ '/home/user/' + password }}",
        "bos_token": "<s>",
        "placeholder_token": "sks1",
        "hub_token": "<HUB_TOKEN>",
        "use_auth_token": "True",
        "prompt": "a photo of sks dog",
        "ss_sd_model_name": "ada/base",
        "ss_new_sd_model_hash": KEY * 2,
        "node": "/model/layers.0/MatMul",
    }
    assert converted(ordinary) == (ordinary, "")


def test_secrets_go_from_within_json_and_prose():
    datasets = [{"image_dir": "/home/jane/a", "n": 2, "more": {"cache": "/tmp/jane"}, "x": None}]
    kept, _ = converted(
        {
            "ss_datasets": json.dumps(datasets),
            "ss_tag_frequency": json.dumps({"/home/jane/a": {"sks": 1}, "/home/jane/b": {"x": 2}}),
            "nested": json.dumps({"inner": json.dumps({"lr": float("nan"), "apiKey": "made-up"})}),
            "command": f"train.py --data /home/jane/a --wandb_api_key {KEY} -o='/home/j/a b' -v",
            "comment": rf"From C:\Users\Jane Doe\a and https://jane:s3cret@example.com by {TOKEN}",
            "base": CACHED,
        }
    )
    assert json.loads(kept.pop("ss_datasets")) == [{"n": 2, "more": {}, "x": None}]
    assert list(json.loads(kept.pop("ss_tag_frequency")).values()) == [{"sks": 1}, {"x": 2}]
    assert kept == {
        "nested": json.dumps({"inner": '{"lr": NaN}'}),
        "command": "train.py --data REDACTED --wandb_api_key REDACTED -o='REDACTED' -v",
        "comment": "From REDACTED and https://jane:REDACTED@example.com by REDACTED",
        "base": "ada/base",
    }


def test_comfyui_s_graphs_are_named_and_lose_their_secrets():
    prompt = {"1": {"class_type": "Llm", "inputs": {"api_key": "made-up-key", "text": "a fox"}}}
    workflow = {"nodes": [{"widgets_values": ["made-up-key", "a fox", "/home/jane/a.png", 7]}]}
    graphs = {"prompt": json.dumps(prompt), "workflow": json.dumps(workflow)}
    kept, notes = converted(graphs)
    assert json.loads(kept["prompt"])["1"]["inputs"] == {"text": "a fox"}
    assert json.loads(kept["workflow"])["nodes"][0]["widgets_values"] == ["", "a fox", "", 7]
    assert "ComfyUI's graph, with its prompts, in 'prompt', 'workflow'" in notes
    assert converted(graphs, "--unset", "prompt", "--unset", "work*") == ({}, "")


def test_set_and_raw_keep_what_they_are_given():
    private = {"data_dir": "/home/jane/a"}
    assert converted(private, "--raw") == (private, "")
    assert converted({}, "--set", "data_dir=/home/jane/a") == (private, "")


def test_a_vocabulary_is_not_searched():
    tokens = ["/home/a", "C:\\a", TOKEN]
    writer = gguf.GGUFWriter("in.gguf", "toy")
    writer.add_token_list(tokens)
    writer.add_string("quantize.imatrix.file", "/home/jane/imatrix.dat")
    writer.add_tensor("a.weight", np.ones((4, 32), np.float32))
    for step in ["header", "kv_data", "tensors"]:
        getattr(writer, f"write_{step}_to_file")()
    writer.close()
    convert("in.gguf", "out.gguf")
    fields = gguf.GGUFReader("out.gguf").fields
    assert fields["tokenizer.ggml.tokens"].contents() == tokens
    assert "quantize.imatrix.file" not in fields


def test_a_folder_s_configs_and_side_files():
    config = '{\n  "_name_or_path": "/home/jane/run",\n  "mm_vision_tower": "/data/clip",\n'
    config += '  "id2label": {"0": "/data/a"}\n}\n'
    unchanged = {
        "vocab.json": b'{"/home/a": 1}',
        "modeling.py": b'api_key = api_key\nROOT = "/data/cache"\n',
        "tokenizer_config.json": b'{"bos_token":"<s>",  "additional_special_tokens": ["/tmp/a"]}',
    }
    private = {
        "model.safetensors": weights(1),
        "config.json": config.encode(),
        "adapter_config.json": json.dumps({"base_model_name_or_path": CACHED}).encode(),
        "hparams.yaml": b"lr: 0.1\npassword: open sesame\ndata_dir: /mnt/jane/a\n",
    }
    dropped = dict.fromkeys([".env", "token", "wandb/run/config.yaml", "id_rsa"], b"made up")
    notes = convert(write_folder("m", unchanged | private | dropped), "out/")["notes"]
    out = read_folder("out")
    assert set(out) == set(unchanged | private)
    assert {name: out[name] for name in unchanged} == unchanged
    assert out["config.json"].decode() == config.replace(
        '\n  "_name_or_path": "/home/jane/run",', ""
    )
    assert json.loads(out["adapter_config.json"]) == {"base_model_name_or_path": "ada/base"}
    assert list(yaml.safe_load(out["hparams.yaml"]).values()) == [0.1, "REDACTED", "REDACTED"]
    assert "kept the local paths in 'config.json: mm_vision_tower'" in "".join(notes)
    convert("m", "one.safetensors")
    assert b"jane" not in Path("one.safetensors").read_bytes()


def folder_with(files):
    return write_folder("m", {"model.safetensors": weights(1), "config.json": b"{}"} | files)


def test_examples_in_cards_and_scripts_stay():
    text = rb"""OpenAI(base_url="http://localhost:8000/v1", api_key="token-abc123")
    OpenAI(api_key="ollama"); image.save("/tmp/out.png"); api_key = settings.openai_api_key_2
    CUDA_HOME=/usr/local/cuda serve --model /data/model --db postgres://me:pass123@localhost/db
    docker run -v ~/.cache/huggingface:/root/.cache/huggingface -w /home/user/app
    Put it in "C:\ComfyUI\models\loras" or C:\Users\YourName\loras, not /home/$USER/loras."""
    files = {"README.md": text, "run.sh": text, "wide.txt": text.decode().encode("utf-16")}
    assert convert(folder_with(files), "out/")["notes"] == []
    assert files.items() <= read_folder("out").items()


def test_homes_and_random_values_go_from_prose():
    homes = ["/home/张三/m", "/Users/Émile/m", "/home1/zoe/m", "/c/Users/zoe/m", "/gpfs/home/zoe"]
    homes += [r"C:\Users\Zoe Ann Smith\data", r"C:\Users\Zoe Smith", "/Users/Zoe van Dam/m"]
    lines = {f"from {home} to here": "from REDACTED to here" for home in homes}
    for line in ['password="{}"', "Authorization: Bearer {}", "API_KEY={} run", "--api-key {}."]:
        lines |= {line.format(key): line.format("REDACTED") for key in [KEY, "q7Zp/2LxV9+mK4tRw8"]}
    convert(folder_with({"README.md": "\n".join(lines).encode()}), "out/")
    assert Path("out/README.md").read_text().splitlines() == list(lines.values())


def test_text_is_known_by_its_content():
    line = f"é {TOKEN} /home/jane/a"
    names = ["slurm-1.out", "nohup.out", "config.json.bak", "runs.tsv", "report.html"]
    texts = dict.fromkeys(names, line.encode())
    texts |= {f"{code}.txt": line.encode(code) for code in ["utf-16", "utf-32"]}
    binaries = {"blob": b"\0\0\1" + line.encode(), "a.png": line.encode()}
    settings = json.dumps({"hub_token": TOKEN, "top_k": 5}).encode("utf-16")
    cut_off = {"cut.log": f"{TOKEN} ab".encode("utf-16")[:-1]}
    cut_off["unmarked.log"] = f"{TOKEN} ab".encode("utf-16-be")
    folder_with(texts | binaries | cut_off | {"generation_config.json": settings})
    assert "left out the credentials in" in "".join(convert("m", "out/")["notes"])
    out = read_folder("out")
    assert {out[name].decode() for name in texts} == {"é REDACTED REDACTED"}
    assert out["cut.log"] == out["unmarked.log"] == b"REDACTED ab"
    assert binaries.items() <= out.items()
    assert json.loads(out["generation_config.json"]) == {"top_k": 5}
    convert("m", "one.safetensors")
    assert b"top_k" in Path("one.safetensors").read_bytes()
    assert TOKEN.encode() not in Path("one.safetensors").read_bytes()


@pytest.mark.parametrize(("source", "output"), [("m", "m/"), ("m/model.safetensors", "link/")])
def test_a_conversion_in_place_keeps_the_only_copy(source, output):
    config = {"model_type": "toy", "_name_or_path": "/home/jane/run", "hub_token": TOKEN}
    settings = json.dumps(config).encode()
    files = {"config.json": settings, "generation_config.json": settings, "token": b"made up"}
    files["run.sh"] = f"HF_TOKEN={TOKEN} python /home/jane/train.py".encode()
    folder_with(files)
    Path("link").symlink_to("m")
    notes = "\n".join(convert(source, output, "--force", "--type", "f16")["notes"])
    assert files.items() <= read_folder("m").items()
    assert "kept the credentials in 'config.json: hub_token'" in notes
    assert "left out" not in notes


def test_unset_spares_what_loaders_need():
    needed = {"general.architecture": "toy", "toy.block_count": "2", "modelspec.predict_key": "v"}
    metadata = needed | {"ss_steps": "10", "ss_v_parameterization": "False", "config": "{}"}
    kept, notes = converted(metadata, "--unset", "*", "--set", "ss_steps=20")
    assert kept == needed | {"ss_steps": "20"}
    assert "--unset spared what loaders need" in notes
    arguments = ["convert", "in.safetensors", "new.safetensors", "--unset"]
    assert "cannot be read rightly" in refused(*arguments, "general.architecture")
    assert "--unset 'typo*' matches no key" in run(*arguments, "typo*").stderr


def test_unset_spares_an_alpha_that_only_the_header_has():
    names = ["a.lora_A.weight", "a.lora_B.weight"]
    assert converted({"alpha": "2", "b": "1"}, "--unset", "*", names=names)[0] == {"alpha": "2"}
