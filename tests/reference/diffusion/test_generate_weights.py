"""`generate` with --weights, --lora and --embedding, against diffusers with the same."""

from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import weightcast
from support import pipelines
from support.command import convert, refused, run
from support.libraries import load, randn
from support.pipelines import EXPORTERS, arguments, assert_same_pictures, exported, ours, theirs
from support.running import runtimes_of_this_environment

pytestmark = pytest.mark.other_environment

__all__ = ["runtimes_of_this_environment"]

PROMPT = "a <toy> in the style of InkWash, <toy>!"


def save_lora(pipeline, path):
    """In kohya's dialect, for the UNet and the text encoders."""
    is_xl = hasattr(pipeline, "text_encoder_2")
    prefixes = {"unet": "lora_unet", "text_encoder": "lora_te1" if is_xl else "lora_te"}
    tensors = {}
    for part, prefix in (prefixes | ({"text_encoder_2": "lora_te2"} if is_xl else {})).items():
        for name, layer in getattr(pipeline, part).named_modules():
            if not name.endswith(("to_q", "to_v", "to_out.0", "v_proj", "fc1")):
                continue
            whole = "text_model." * name.startswith("encoder") + name
            key = f"{prefix}_{whole.replace('.', '_')}"
            down = randn(4, layer.in_features, seed=len(tensors)) / 8
            up = randn(layer.out_features, 4, seed=len(tensors) + 1) / 2
            tensors |= {f"{key}.lora_down.weight": down, f"{key}.lora_up.weight": up}
            tensors[f"{key}.alpha"] = torch.tensor(2.0)
            # diffusers finds no text encoder's layer under transformers 5, so this is by hand.
            with torch.no_grad():
                layer.weight += 0.8 * 2 / 4 * up @ down
    save_file(tensors, path)


def add_embeddings(pipeline):
    """One of one vector and one of three, in the files that their trainers write."""
    toy, ink = randn(2, 1, 64, seed=1) / 4, randn(2, 3, 64, seed=2) / 4
    if hasattr(pipeline, "text_encoder_2"):
        save_file({"clip_l": toy[0], "clip_g": toy[1]}, "toy.safetensors")
        save_file({"clip_l": ink[0], "clip_g": ink[1]}, "InkWash.safetensors")
        for i, suffix in enumerate(["", "_2"]):
            parts = {key: getattr(pipeline, key + suffix) for key in ["text_encoder", "tokenizer"]}
            pipeline.load_textual_inversion([toy[i], ink[i]], ["<toy>", "inkwash"], **parts)
        return ["--embedding=toy.safetensors:<toy>", "--embedding=InkWash.safetensors"]
    save_file({"<toy>": toy[0]}, "learned_embeds.safetensors")
    torch.save({"string_to_param": {"*": ink[0].clone()}, "name": "inkwash"}, "ink.pt")
    pipeline.load_textual_inversion(["learned_embeds.safetensors", "ink.pt"])
    return ["--embedding=learned_embeds.safetensors", "--embedding=ink.pt"]


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("family", ["sd1", "sdxl"])
def test_a_checkpoint_a_lora_and_embeddings_at_once(family, exporter):
    tuned = pipelines.build(family, seed=1)
    convert(pipelines.save_source(tuned, "tuned"), "tuned.safetensors", "--layout=original")
    assert any(name.startswith("first_stage_model.") for name in load("tuned.safetensors"))
    save_lora(tuned, "style.safetensors")
    options = [
        "--weights=tuned.safetensors",
        "--lora=style.safetensors:0.8",
        *add_embeddings(tuned),
    ]
    actual = ours(exported(family, exporter), *options, prompts=[PROMPT])
    assert_same_pictures(actual, theirs(tuned, PROMPT.lower()))
    record = 'Weights: tuned.safetensors, LoRA 1: "style.safetensors:0.8", Embedding 1: '
    assert record in Image.open("out.png").text["parameters"]


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_gguf_of_the_unet_alone(exporter):
    tuned = pipelines.build("sd1")
    tuned.unet.load_state_dict(pipelines.build("sd1", seed=1).unet.state_dict())
    convert(pipelines.save_source(tuned, "tuned") / "unet", "unet.gguf", "--type=q8_0")
    convert("unet.gguf", "rounded.safetensors", "--type=f32", "--layout=diffusers")
    tuned.unet.load_state_dict(load("rounded.safetensors"))
    assert_same_pictures(ours(exported("sd1", exporter), "--weights=unet.gguf"), theirs(tuned))


def test_the_scheduler_follows_a_checkpoint_that_predicts_v():
    tuned = pipelines.build("sd1", seed=1)
    convert(pipelines.save_source(tuned, "tuned"), "silent.safetensors", "--layout=original")
    save_file(load("silent.safetensors") | {"v_pred": torch.zeros(0)}, "marked.safetensors")
    expected = theirs(pipelines.with_scheduler(tuned, prediction_type="v_prediction"))
    source = exported("sd1", "onnx")
    assert_same_pictures(ours(source, "--weights=marked.safetensors"), expected)
    convert(source, "saved/", "--weights=silent.safetensors", "--prediction=v")
    assert_same_pictures(ours("saved"), expected)
    weightcast.convert(source, "again/", weights="silent.safetensors", prediction="v")
    assert "v_prediction" in Path("again/scheduler/scheduler_config.json").read_text()


@pytest.mark.parametrize("lost", ["token_embedding.weight", "input_blocks.0.0.", "conv_out."])
def test_a_single_file_that_lacks_a_layer_is_refused(lost):
    tuned = pipelines.save_source(pipelines.build("sd1", seed=1), "tuned")
    convert(tuned, "whole.safetensors", "--layout=original")
    weights = load("whole.safetensors")
    save_file({name: weights[name] for name in weights if lost not in name}, "cut.safetensors")
    error = refused("convert", exported("sd1", "onnx"), "out/", "--weights=cut.safetensors")
    assert "--exclude" in error


def test_half_of_an_sdxl_embedding_is_taken_with_a_warning():
    save_file({"<toy>": randn(1, 64) / 4}, "toy.safetensors")
    pipeline = pipelines.build("sdxl")
    pipeline.load_textual_inversion("toy.safetensors")
    options = [exported("sdxl", "onnx"), "--embedding=toy.safetensors"]
    assert "nothing for the text_encoder_2" in run(*arguments(*options)).stderr
    assert_same_pictures(ours(*options, prompts=[PROMPT]), theirs(pipeline, PROMPT))


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"<toy>": torch.ones(1, 48)}, "for another family"),
        ({"clip_l": torch.ones(1, 64), "clip_g": torch.ones(1, 64)}, "for 2 text encoders"),
        ({"a": torch.ones(1, 64)}, "'a' is a token already"),
        ({"<toy>": torch.full((1, 64), torch.nan)}, "holds NaN"),
        ({"a.weight": torch.ones(1, 64)}, "not a textual-inversion embedding"),
    ],
)
def test_an_embedding_that_does_not_fit_is_refused(tensors, message):
    save_file(tensors, "toy.safetensors")
    assert message in refused(*arguments(exported("sd1", "onnx"), "--embedding=toy.safetensors"))
