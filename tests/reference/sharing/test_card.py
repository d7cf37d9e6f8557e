import ast
import json
import re
import shlex
from pathlib import Path

import numpy as np
import peft
import pytest
import safetensors.numpy
import transformers
from huggingface_hub import ModelCard

from support import models
from support.command import convert, refused, report, run
from support.hub_fixtures import weights, write_folder

pytestmark = pytest.mark.filterwarnings("ignore")

FLUX = "black-forest-labs/FLUX.1-dev"


def lora(path="m/pytorch_lora_weights.safetensors", name="transformer.single_blocks.0", **metadata):
    Path(path).parent.mkdir(exist_ok=True)
    factors = ["lora_down", "lora_up"] if name.startswith("lora_") else ["lora_A", "lora_B"]
    tensors = {f"{name}.{factor}.weight": np.ones((4, 4), np.float32) for factor in factors}
    safetensors.numpy.save_file(tensors, path, metadata or None)
    return Path(path).parent


def card(path, *options):
    written = report("card", path, *options)["path"]
    return ModelCard(Path(written).read_bytes().decode())


def example(made, language="python"):
    return re.search(f"(```+){language}\n(.*)\n\\1\n", made.text, re.DOTALL)[2]


def test_a_lora():
    made = card(lora(), "--base-model", FLUX, "--prompt", "sks dog", "--license", "MIT")
    assert made.data.to_dict() == {
        "base_model": FLUX,
        "base_model_relation": "adapter",
        "instance_prompt": "sks dog",
        "library_name": "diffusers",
        "license": "mit",
        "pipeline_tag": "text-to-image",
        "tags": ["text-to-image", "diffusers", "lora", "flux", "template:sd-lora"],
    }
    assert f'from_pretrained("{FLUX}")' in example(made)
    assert 'weight_name="pytorch_lora_weights.safetensors"' in example(made)


@pytest.mark.parametrize(
    "prompt",
    [
        "a \"photo\": of 'sks' # dog \\n",
        "first\n---\nlicense: mit\n```\n# last\n",
        "一只 sks 狗 🐕",
        "null",
        "1.0",
        "- [a, {b}] &c *d !e",
        " \t\r\x1b\x7f\x85\u2028\ufeff " + "long " * 100,
    ],
)
def test_any_prompt_stays_text(prompt):
    made = card(lora(), f"--prompt={prompt}")
    assert made.data.instance_prompt == prompt
    assert made.data.license is None
    assert prompt in [getattr(node, "value", None) for node in ast.walk(ast.parse(example(made)))]
    assert card("m").content == made.content


def test_a_trainer_s_metadata_is_read():
    metadata = {
        "ss_base_model_version": "sdxl_base_v1-0",
        "ss_sd_model_name": "/home/me/.cache/huggingface/hub/models--ada--base-xl/snapshots/0",
        "modelspec.trigger_phrase": "ohwx",
        "modelspec.license": "openrail++",
    }
    for epoch in [1, 2]:
        lora(f"m/style-{epoch}.safetensors", "lora_unet_mid_block_proj", **metadata)
    write_folder("m", {"embedding.safetensors": weights(1), "optimizer.bin": b"state"})
    made = card("m")
    assert (made.data.base_model, made.data.instance_prompt) == ("ada/base-xl", "ohwx")
    assert made.data.license == "openrail++"
    assert {"lora", "stable-diffusion-xl"} <= set(made.data.tags)
    assert "style-1.safetensors\nstyle-2.safetensors\n" in made.text


def test_a_local_base_model_is_left_out_and_said_to_be():
    folder = lora(ss_sd_model_name="models/base.safetensors")
    notes = report("card", folder, "--base-model", "/data/base")["notes"]
    assert "left out the base model '/data/base'" in notes[0]
    assert {"base_model", "base_model_relation"}.isdisjoint(card(folder).data.to_dict())


@pytest.mark.parametrize("weight", ["weight", "base_layer.weight"])
def test_a_whole_model_with_factors_in_it_is_no_adapter(weight):
    names = [f"q.{weight}", "q.lora_A.weight", "q.lora_B.weight"]
    write_folder("m", {"model.safetensors": weights(1, names)})
    assert card("m", "--base-model", FLUX).data.base_model_relation == "finetune"


def test_nor_is_a_pipeline():
    files = {
        "model_index.json": b'{"text_encoder": ["t", "T"]}',
        "text_encoder/model.safetensors": weights(1, ["q.lora_A.weight"]),
    }
    assert (
        card(write_folder("m", files), "--base-model", FLUX).data.base_model_relation == "finetune"
    )


@pytest.mark.parametrize(
    ("base", "task"),
    [
        ("Wan-AI/Wan2.1-T2V-14B", "text-to-video"),
        ("tencent/HunyuanVideo", "text-to-video"),
        ("ada/wangchanberta", None),
        ("ada/VideoLLaMA3", None),
        ("flux-lab/bert", None),
    ],
)
def test_a_task_is_not_guessed_from_a_likeness_of_names(base, task):
    folder = write_folder("m", {"model.safetensors": weights(1)})
    assert card(folder, "--base-model", base).data.pipeline_tag == task


def test_dreambooth():
    index = {
        "_class_name": "StableDiffusionXLPipeline",
        "_name_or_path": "ada/xl",
        "unet": ["d", "U"],
    }
    files = {"model_index.json": json.dumps(index).encode(), "unet/model.safetensors": weights(1)}
    made = card(write_folder("m", files), "--prompt", "sks dog")
    assert (made.data.base_model, made.data.base_model_relation) == ("ada/xl", "finetune")
    assert made.data.tags == ["text-to-image", "diffusers", "dreambooth", "stable-diffusion-xl"]
    assert 'pipeline("sks dog")' in example(made)


def test_a_quantized_model_and_its_example(monkeypatch):
    write_folder("m", {"model.safetensors": weights(64)})
    Path("q").mkdir()
    convert("m", "q/it's Q8.gguf", "--type", "q8_0")
    made = card("q/it's Q8.gguf", "--base-model", f"https://huggingface.co/{FLUX}")
    assert (made.data.base_model, made.data.base_model_relation) == (FLUX, "quantized")
    assert {"gguf", "quantized"} <= set(made.data.tags)
    assert made.data.library_name is None
    assert "to Q8_0, with 16,384 parameters" in made.text
    monkeypatch.chdir("q")
    for line in example(made, "sh").splitlines():
        run(*shlex.split(line)[1:])
    assert Path("decoded.safetensors").exists()


def test_the_examples_for_transformers_and_peft_run(monkeypatch):
    config = transformers.GPT2Config(vocab_size=8, n_embd=8, n_layer=1, n_head=1, n_positions=8)
    transformers.GPT2LMHeadModel(config).save_pretrained("base")
    base = transformers.GPT2LMHeadModel.from_pretrained(Path("base").resolve())
    peft.get_peft_model(base, peft.LoraConfig(target_modules=["c_attn"])).save_pretrained("adapter")
    for folder, kind in [("base", transformers.GPT2LMHeadModel), ("../adapter", peft.PeftModel)]:
        monkeypatch.chdir(folder)
        # PEFT leaves a card of its own, whose text would be kept.
        Path("README.md").unlink(missing_ok=True)
        names = {}
        exec(example(card(".")), names)
        assert isinstance(names["model"], kind)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_existing_readme_keeps_its_text_comments_and_keys(newline):
    kept = ["# 我的 comment", "language: [zh]", "license: mit  # as agreed", "# About the tags"]
    widget = ["# Samples", "widget:", "- text: |", "    two", "    lines"]
    body = newline.join(["", "# Mine", "", "---", "Text: with no end"])
    front = [
        "---",
        *kept,
        "tags:",
        "  - art",
        "  - lora",
        *widget,
        "instance_prompt: old",
        "---",
        "",
    ]
    write_folder(lora(), {"README.md": (newline.join(front) + body).encode()})
    made = card("m", "--base-model", FLUX, "--prompt", "new")
    text = Path("m/README.md").read_bytes().decode()
    assert text.endswith(f"---{newline}{body}")
    assert newline.join(kept) in text
    assert newline.join(widget) in text
    assert made.data.tags[:3] == ["art", "lora", "text-to-image"]
    assert (made.data.instance_prompt, made.data.license) == ("new", "mit")


def test_our_own_text_is_rewritten_until_it_is_edited():
    card(lora(), "--prompt", "first")
    assert "first" not in card("m", "--prompt", "second").content
    readme = Path("m/README.md")
    readme.write_text(readme.read_text().replace("A LoRA", "My best LoRA"))
    made = card("m", "--prompt", "third")
    assert made.data.instance_prompt == "third"
    assert "My best LoRA" in made.text


def test_refusals_change_nothing():
    assert run("card", lora(), "--dry-run").stdout.startswith("---\n")
    assert not Path("m/README.md").exists()
    assert "--license takes" in refused("card", "m", "--license", "my own")
    assert "is not UTF-8" in refused("card", "m", "--prompt", "\udcff")
    assert "no weight file" in refused("card", write_folder("empty", {"a.txt": b""}))
    for text, cause in [("a: b\nc: [", "not valid YAML"), ("- a", "not lines of 'key: value'")]:
        Path("m/README.md").write_text(readme := f"---\n{text}\n---\nText")
        assert cause in refused("card", "m")
        assert Path("m/README.md").read_text() == readme


def test_a_gguf_names_its_source_and_the_programs_that_load_it():
    models.flux().save_pretrained("m")
    source = "--set=general.source.huggingface.repository=ada/flux"
    convert("m", "flux.gguf", "--type", "q8_0", "--for", "comfyui", source)
    made = card("flux.gguf")
    assert (made.data.base_model, made.data.base_model_relation) == ("ada/flux", "quantized")
    assert "It loads in ComfyUI" in made.text
