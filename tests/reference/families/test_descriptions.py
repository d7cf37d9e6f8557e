"""The built-in descriptions agree with the manual, and give nothing away through `extends`."""

import json
import runpy
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from support.command import ROOT, refused, report, run
from support.libraries import randn, save

FILES = sorted((ROOT / "src/families/data").glob("*.json"))
BUILT_IN = {path.stem: json.loads(path.read_text()) for path in FILES}


def test_the_manual_lists_the_families_as_they_are_described():
    script = runpy.run_path(str(ROOT / "scripts/list_families.py"))
    page = script["PAGE"].read_text()
    assert page == script["page"](), "run scripts/list_families.py"
    assert all(f"(`{name}`)" in page for name, each in BUILT_IN.items() if "signs" in each)


def test_the_families_can_be_put_in_order():
    assert [each["name"] for each in BUILT_IN.values()] == list(BUILT_IN)
    later = {
        name: each.get("before", []) + each.get("extends", "").split()
        for name, each in BUILT_IN.items()
    }
    assert set(TopologicalSorter(later).static_order()) == set(BUILT_IN)


def test_every_built_in_description_passes_the_checks_of_a_user_s():
    path = save({"weight": randn(2, 2)}, "in.safetensors")
    files = [file for file in FILES if "signs" in BUILT_IN[file.stem]]
    run("inspect", path, *[word for file in files for word in ["--family", file]])


def toy(**fields):
    description = {"name": "toy", "signs": {"original": ["stem.weight"]}} | fields
    Path("family.json").write_text(json.dumps(description))
    return save({"stem.weight": randn(64, 64)}, "toy.safetensors"), "--family", "family.json"


def test_a_user_s_family_says_which_programs_run_it():
    model = toy(programs={"comfyui": {"gguf": "usual", "architectures": ["toy"]}})
    assert report("convert", *model, "toy.gguf", "--for", "comfyui")["loads_in"] == ["comfyui"]
    assert "Forge does not run toy" in refused("convert", *model, "x.gguf", "--for", "forge")
    assert "'comfy' is no program" in refused("inspect", *toy(programs={"comfy": {}}))


def test_a_user_s_family_gives_a_card_its_tag_and_task():
    model = toy(hub={"pattern": "plaything", "tag": "toys", "task": "text-to-3d"})
    run("card", *model, "--base-model", "someone/plaything")
    card = Path("README.md").read_text()
    assert 'pipeline_tag: "text-to-3d"' in card
    assert '- "toys"' in card


@pytest.mark.parametrize(("name", "is_found"), [("mine", False), ("wan", True)])
def test_a_user_s_family_has_key_forms_only_by_replacing_a_built_in_one(name, is_found):
    description = {"name": name, "extends": "wan", "signs": BUILT_IN["wan"]["signs"]}
    Path("family.json").write_text(json.dumps(description))
    module = "diffusion_model.blocks.0.self_attn.q"
    tensors = {f"{module}.lora_A.weight": randn(2, 8), f"{module}.lora_B.weight": randn(8, 2)}
    command = "verify", save(tensors, "lora.safetensors"), "--for", "comfyui"
    result = run(*command, "--family", "family.json", status=0 if is_found else 1)
    assert ("does not look for modules" in result.stdout + result.stderr) != is_found
