"""Small files whose sizes, ranks and block numbers would take a crash, hours or all memory."""

import json
import resource
from pathlib import Path

import pytest
import safetensors.torch
import torch

from support import command, models
from support.adapters import pair
from support.libraries import randn, save

WIDE = 1 << 15
DEEP_JSON = "[" * 200_000 + "]" * 200_000
QKV = "diffusion_model.double_blocks.0.img_attn.qkv"
LORA, _ = pair("lora_unet_a", 8, 8)


def limit_resources():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 29, 1 << 29))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def run(*arguments, status=0):
    return command.run(*arguments, "--threads", 2, status=status, preexec_fn=limit_resources)


def refused(*arguments):
    return run(*arguments, status=2).stderr


def ones(stem, **shapes):
    return {f"{stem}.{key.replace('__', '.')}": torch.ones(shape) for key, shape in shapes.items()}


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        (ones("unet.a", lora_up__weight=(8, 0), lora_down__weight=(0, 8)), "cannot be part"),
        (ones("unet.a", lokr_w1=(256, 256), lokr_w2=(256, 256)), "impossible size"),
        (
            ones(
                "unet.a",
                lora_up__weight=(8, 1),
                lora_mid__weight=(1, 1, 1, WIDE),
                lora_down__weight=(1, WIDE),
            ),
            "impossible size",
        ),
        (
            pair("unet.a", 1, 2, rank=WIDE)[0] | pair("unet.b", WIDE, 1, rank=1)[0],
            "impossible size",
        ),
        (pair(QKV[:-3] + "proj", 8, 8)[0] | ones(QKV, diff=()), "it is a scalar"),
        (pair(QKV[:-3] + "proj", 8, 8)[0] | ones(QKV, diff_b=()), "it is a scalar"),
    ],
)
def test_an_adapter_of_absurd_shapes_is_refused(tensors, cause):
    save(tensors, "in.safetensors")
    assert cause in refused("lora", "convert", "in.safetensors", "out.pt", "--dialect", "diffusers")


def test_one_layer_cannot_be_patched_under_every_spelling():
    name = "a_b_c_d"
    spellings = {f"a{x}b{y}c{z}d" for x in "._" for y in "._" for z in "._"}
    lora = {}
    for each in spellings:
        lora |= pair(f"lora_unet_{each}", 8, 8)[0]
    base = save({f"{name}.weight": randn(8, 8)}, "base.safetensors")
    assert "more than 4 times" in refused("convert", base, "out.pt", "--lora", save(lora, "l.pt"))


def test_a_scale_beyond_f32_is_refused_and_not_merged_as_infinity():
    base = save({"a.weight": randn(8, 8)}, "base.safetensors")
    save(LORA, "l.pt")
    assert "not a finite number" in refused("convert", base, "out.pt", "--lora", "l.pt:1e300")
    assert "not a finite number" in refused("lora", "combine", "l.pt:1e300", "l.pt", "out.pt")
    config = {"lora_adapter_metadata": json.dumps({"r": 4, "lora_alpha": 1e300})}
    safetensors.torch.save_file(pair("a", 8, 8)[0], "l.safetensors", config)
    assert "a scale of" in refused("convert", base, "out.pt", "--lora", "l.safetensors")


@pytest.mark.parametrize(
    "config",
    [
        {f"c{i}.r": 4 for i in range(30_000)},
        {"rank_pattern": {f"m{i}": 4 for i in range(30_000)}},
    ],
)
def test_an_endless_peft_config_is_refused(config):
    safetensors.torch.save_file(
        LORA, "l.safetensors", {"lora_adapter_metadata": json.dumps(config)}
    )
    assert "impossible size" in refused("lora", "convert", "l.safetensors", "out.pt")


def test_deeply_nested_metadata_is_passed_over():
    tags = {"ss_tag_frequency": f'{{"f": {{"a": {DEEP_JSON}, "b": {DEEP_JSON}}}}}'}
    safetensors.torch.save_file(LORA, "l.safetensors", tags)
    assert (
        json.loads(run("inspect", "l.safetensors", "--json").stdout)["lora"]["trigger_words"] == []
    )


@pytest.mark.parametrize("count", [300, 2000])
def test_a_unet_of_absurd_depth_is_refused(count):
    tensors = models.weights_of(models.unet())
    for i in range(count):
        tensors[f"down_blocks.{i}.x"] = tensors[f"down_blocks.0.resnets.{i}.x"] = torch.empty(0)
    save(tensors, "in.pt")
    for output in ("out/", "out.gguf"):
        assert "impossible count of blocks" in refused("convert", "in.pt", output, "--type", "f16")


def test_a_head_of_absurd_width_is_refused():
    model = models.language_model(num_hidden_layers=1)
    model.save_pretrained("model")
    tensors = models.weights_of(model)
    for layer in "qk":
        tensors[f"model.layers.0.self_attn.{layer}_proj.weight"] = torch.empty(1 << 29, 0)
    save(tensors, "model/model.safetensors")
    scaling = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    scaling |= {"original_max_position_embeddings": 8192, "rope_theta": 1e4}
    config = model.config.to_dict() | {"num_attention_heads": 1, "rope_parameters": scaling}
    Path("model/config.json").write_text(json.dumps(config))
    assert "head_dim" in refused("convert", "model", "out.gguf", "--for", "llamacpp")


def test_a_token_of_absurd_length_costs_only_the_tokenizer():
    models.language_model(num_hidden_layers=1).save_pretrained("model")
    tokens = json.dumps(["a", "a" * 100_000])
    keys = ["tokenizer.ggml.model=llama", f"tokenizer.ggml.tokens:str[]={tokens}"]
    command.convert("model", "in.gguf", *(each for key in keys for each in ("--set", key)))
    assert (
        "one of its pieces has 100,000 bytes" in run("convert", "in.gguf", "out/", "--json").stdout
    )
