"""Models that lack a block, a layer or a part, and what a pipeline gives a program."""

from pathlib import Path

import pytest

from support import encoders
from support.command import convert, refused, report, run
from support.image_specimens import SPECIMENS
from support.libraries import assert_same, load, randn, save
from support.models import weights_of
from support.video_specimens import SPECIMENS as VIDEO
from support.video_specimens import ltx_2_components, save_pipeline

FOR_COMFYUI = ("--for", "comfyui")


def qwen_image(blocks, without="nothing"):
    """A file with copies of the first block under these numbers."""
    weights = weights_of(SPECIMENS["qwen-image"].model)
    tensors = {name: each for name, each in weights.items() if "transformer_blocks" not in name}
    for name, each in weights.items():
        if name.startswith("transformer_blocks.0."):
            tensors |= {name.replace(".0.", f".{n}.", 1): each.clone() for n in blocks}
    save({name: each for name, each in tensors.items() if without not in name}, "in.safetensors")
    return "in.safetensors"


@pytest.mark.parametrize(
    ("blocks", "without"),
    [
        ([0, 2], "transformer_blocks.1"),
        ([0, 1], "transformer_blocks.1.img_mlp.net.2"),
        ([0, 1], "transformer_blocks.1.attn.to_k"),
        (range(8), "transformer_blocks.3.txt_mod"),
    ],
)
def test_a_model_that_lacks_a_block_or_a_layer_is_only_copied(blocks, without):
    source = qwen_image(blocks, without)
    assert without in refused("convert", source, "out.gguf", *FOR_COMFYUI)
    assert without in refused("convert", source, "out/")
    assert without in run("verify", source, *FOR_COMFYUI, status=1).stdout
    assert not convert(source, "out.gguf")["loads_in"]
    convert(source, "out/", "--layout", "keep")


def test_a_last_block_may_lack_a_whole_branch():
    convert(qwen_image(range(8), "transformer_blocks.7.txt_mlp"), "out.gguf", *FOR_COMFYUI)


def wan_pipeline():
    umt5 = encoders.saved("umt5", "tokenizer")
    for name in ("config.json", "model.safetensors"):
        Path("tokenizer", name).unlink()
    return save_pipeline({"transformer": VIDEO["wan"].model, "text_encoder": umt5})


def test_a_checkpoint_holds_its_encoders_tokenizer_for_comfyui():
    pipeline = wan_pipeline()
    name = "text_encoders.spiece_model"
    assert name in refused("convert", pipeline, "out.safetensors", *FOR_COMFYUI)
    convert(pipeline, "bare.safetensors", "--layout", "original")
    assert name in run("verify", "bare.safetensors", *FOR_COMFYUI, status=1).stdout

    tokenizer = Path("tokenizer").rename("pipeline/tokenizer") / "tokenizer.model"
    for source, *options in ([pipeline], ["bare.safetensors", "--like", pipeline]):
        convert(source, "out.safetensors", *FOR_COMFYUI, *options)
        assert load("out.safetensors")[name].numpy().tobytes() == tokenizer.read_bytes()
        run("verify", "out.safetensors", *FOR_COMFYUI)
    convert("out.safetensors", "again.safetensors", *FOR_COMFYUI)
    assert_same(load("again.safetensors"), load("out.safetensors"))


def image_pipeline(name):
    return save_pipeline({"transformer": SPECIMENS[name].model, "vae": VIDEO["ltx-2 vae"].model})


@pytest.mark.parametrize("name", ["flux2", "qwen-image 2511"])
def test_a_pipeline_without_a_table_gives_a_program_its_denoiser(name):
    options = (*FOR_COMFYUI, "--type", "fp8_scaled")
    notes = convert(image_pipeline(name), "out.safetensors", *options)["notes"]
    assert any("wrote only the transformer" in note for note in notes)
    convert("pipeline/transformer", "alone.safetensors", *options)
    assert_same(load("out.safetensors"), load("alone.safetensors"))
    has_marker = any("__index_timestep_zero__" in each for each in load("out.safetensors"))
    assert has_marker == (name == "qwen-image 2511")


def test_the_advice_for_a_relative_in_a_pipeline_works():
    pipeline = image_pipeline("flux2")
    path = "pipeline/transformer/diffusion_pytorch_model.safetensors"
    tensors = {name: each.clone() for name, each in load(path).items()}
    save(tensors | {"extra.weight": randn(32, 32)}, path)
    advice = "--layout keep --component transformer"
    error = refused("convert", pipeline, "out.gguf", *FOR_COMFYUI)
    assert f"{advice} and leave out --for" in error
    convert(pipeline, "out.gguf", *advice.split())


def test_comfyui_needs_the_connectors_of_ltx_23_and_a_recent_gguf_loader():
    VIDEO["ltx-2.3"].model.save_pretrained("alone")
    assert "connectors" in refused("convert", "alone", "out.safetensors", *FOR_COMFYUI)
    notes = convert(save_pipeline(ltx_2_components("ltx-2.3")), "out.gguf", *FOR_COMFYUI)["notes"]
    assert any("ComfyUI-GGUF of 2026" in note for note in notes)


def test_gemma_3s_gguf_needs_a_recent_loader():
    encoders.saved("gemma3-text", "model")
    convert("model", "out.gguf", *FOR_COMFYUI)
    notes = report("verify", "out.gguf", *FOR_COMFYUI)["notes"]
    assert any("ComfyUI-GGUF of 2026" in note for note in notes)
