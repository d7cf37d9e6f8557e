"""What push holds back, and whose token it uses."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from huggingface_hub import ModelCard
from PIL import Image, PngImagePlugin

from support import faults
from support.command import report, run
from support.hub import STRANGER, TOKEN
from support.hub_fixtures import weights, write_folder

SECRET = "hf_" + "MadeUp" * 6
KEY = "0123456789abcdef" * 2
GRAPH = json.dumps({"1": {"class_type": "CLIPTextEncode", "inputs": {"text": "a fox"}}})


@pytest.fixture(autouse=True)
def _logged_in(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    write_folder("m", {"model.safetensors": weights(1)})


def sent(hub):
    return set(hub.repositories["ada/m"].contents()) - {".gitattributes", "README.md"}


def save_with(metadata):
    safetensors.numpy.save_file({"a": np.ones(4, np.float32)}, "m/model.safetensors", metadata)


def save_picture(text):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("prompt", text)
    Image.new("RGB", (4, 4)).save("m/sample.png", pnginfo=chunks)


HIDING_PLACES = {
    "model.safetensors": lambda: save_with({"args": json.dumps({"wandb_api_key": KEY})}),
    "last.ckpt": lambda: torch.save(
        {"state_dict": {"a": torch.ones(4)}, "callbacks": {"api_key": KEY}}, "m/last.ckpt"
    ),
    "args.bin": lambda: torch.save(argparse.Namespace(note=f"use {SECRET}"), "m/args.bin"),
    "train.py": lambda: Path("m/train.py").write_text(f'wandb.login(key="{KEY}")'),
    "run.ps1": lambda: Path("m/run.ps1").write_text(f"hf auth login {SECRET}", "utf-16"),
    "README.md": lambda: Path("m/README.md").write_text(f"Log in with {SECRET}."),
    "sample.png": lambda: save_picture(json.dumps({"1": {"inputs": {"api_key": KEY}}})),
}


@pytest.mark.parametrize("name", HIDING_PLACES)
def test_a_credential_stops_the_push_before_anything_is_sent(hub, name):
    HIDING_PLACES[name]()
    told = run("push", "m", "ada/m", status=2).stderr
    assert f"a credential in '{name}" in told
    assert SECRET not in told
    assert KEY not in told
    assert not hub.repositories
    assert not hub.requests("validate")
    run("push", "m", "ada/m", "--not-secret", name)
    assert name in hub.repositories["ada/m"].contents()


def test_what_only_speaks_of_credentials_goes(hub):
    files = {
        "README.md": f'login(token="hf_{"x" * 34}")\napi_key = "YOUR_API_KEY"\nPassword: required',
        "USAGE.md": 'OpenAI(api_key="token-abc123"), OpenAI(api_key="ollama"), save("/tmp/a.png")',
        "app.py": 'api_key = os.environ["API_KEY"]\nclient(api_key=api_key, token=args.token2)',
        "tokenizer_config.json": '{"eos_token": "<|im_end|>", "hub_token": "<HUB_TOKEN>"}',
    }
    write_folder("m", {name: text.encode() for name, text in files.items()})
    assert "warning" not in run("push", "m", "ada/m").stderr


def test_what_convert_has_cleaned_goes(hub):
    write_folder("m", {"slurm-1.out": SECRET.encode(), "log.txt": SECRET.encode("utf-16")})
    assert "'log.txt', 'slurm-1.out'" in run("push", "m", "ada/m", status=2).stderr
    run("convert", "m", "clean/")
    run("push", "clean", "ada/m")
    assert hub.repositories["ada/m"].contents()["log.txt"] == b"REDACTED"


def test_workflows_and_local_paths_are_named():
    save_with({"workflow": GRAPH, "data_dir": "/home/jane/photos"})
    save_picture(GRAPH)
    told = run("push", "m", "ada/m", "--dry-run").stderr
    assert "with its prompts, in 'model.safetensors: workflow', 'sample.png: prompt'" in told
    assert "local paths in 'model.safetensors: data_dir'" in told


def test_private_files_go_only_by_name(hub):
    private = [".envrc", "unet/.netrc", "token", "optimizer.pt", "wandb/run/files/config.yaml"]
    private += ["runs/1/events.out.tfevents.1", "out/checkpoint-5/model.safetensors"]
    public = {"model.safetensors", "unet/.gitattributes", "scheduler/scheduler_config.json"}
    write_folder("m", dict.fromkeys([*private, *public - {"model.safetensors"}], b"{}"))
    Path("m/notes.txt").symlink_to("token")
    result = report("push", "m", "ada/m")
    assert (sent(hub), set(result["left_out"])) == (public, {*private, "notes.txt"})
    run("push", "m", "ada/m", *[f"--include={glob}" for glob in ["unet/*", "out/*", "*.pt"]])
    assert sent(hub) == public
    run("push", "m", "ada/m", "--include", "runs/", "--include", ".envrc")
    assert sent(hub) == public | {".envrc", "runs/1/events.out.tfevents.1"}


def test_links_are_followed_as_convert_follows_them(hub):
    write_folder("disk", {"vae/model.safetensors": weights(2), "vae/config.json": b"{}"})
    write_folder("private", {"diary": b"Dear diary"})
    Path("m/model_index.json").write_text("{}")
    Path("m/vae").symlink_to("../disk/vae")
    Path("m/itself").symlink_to(".")
    for name, target in [("a.txt", "private/diary"), ("a.bin", "private/diary"), ("a", "private")]:
        Path("m", name).symlink_to(Path(target).resolve())
        assert "leads by a link" in run("push", "m", "ada/m", status=2).stderr
        Path("m", name).unlink()
    assert not hub.repositories
    run("push", "m", "ada/m")
    assert {"vae/model.safetensors", "vae/config.json"} < sent(hub)
    assert "itself/model_index.json" not in sent(hub)


def test_an_unreadable_folder_stops_the_push_only_if_it_would_go(hub):
    for name in ["lost+found", "wandb", "unet"]:
        Path("m", name).mkdir(0)
    as_user = {"preexec_fn": faults.as_an_ordinary_user}
    assert "m/unet" in run("push", "m", "ada/m", status=2, **as_user).stderr
    run("push", "m", "ada/m", "--exclude", "unet/", **as_user)
    assert sent(hub) == {"model.safetensors"}


def test_a_card_has_no_secret_and_no_local_path():
    save_with({"modelspec.trigger_phrase": f"sks {SECRET}"})
    front = "base_model: /home/jane/base\ntags:\n- base_model:adapter:/home/jane/base\n- peft\n"
    Path("m/README.md").write_text(f"---\n{front}---\n")
    card = ModelCard(report("card", "m")["text"])
    assert (card.data.base_model, card.data.tags) == (None, ["peft"])
    assert card.data.instance_prompt == "sks REDACTED"


@pytest.mark.parametrize("spelling", [["--token", SECRET], [f"--token={SECRET}"]])
def test_the_token_leaves_the_list_of_processes(spelling):
    with faults.paused(["convert", "m", "out.gguf", *spelling], ["write"]) as job:
        shown = Path(f"/proc/{job.pid}/cmdline").read_bytes()
    assert b"out.gguf" in shown
    assert b"MadeUp" not in shown


def test_a_profile_s_token_is_the_only_one(hub, monkeypatch):
    stored = f"[oauth-empty]\n\n[oauth-work]\nexpires_at = {2**32}\nhf_token = {STRANGER}\n"
    write_folder("home", {"token": TOKEN.encode(), "stored_tokens": stored.encode()})
    monkeypatch.setenv("HF_PROFILE", "work")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    theirs = [sys.executable, "-c", "import huggingface_hub as h; print(h.whoami()['name'])"]
    assert subprocess.check_output(theirs, text=True) == "bob\n"
    assert report("push", "m", "m")["repository"] == "bob/m"
    for profile in ["empty", "absent"]:
        monkeypatch.setenv("HF_PROFILE", profile)
        assert f"HF_PROFILE '{profile}'" in run("push", "m", "m", status=2).stderr
    assert report("push", "m", "m", "--token", TOKEN)["repository"] == "ada/m"
