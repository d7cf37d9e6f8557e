"""Exported folders: what is in them, saving them, and filling a pipeline of graphs."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import openvino
import pytest
from onnx import helper
from safetensors.numpy import load_file, save_file

from support.command import convert, refused, report, run
from support.graphs import assert_computes, save_onnx, value

WEIGHT = np.random.default_rng(0).normal(size=(32, 32)).astype(np.float32)
IDENTITY = np.eye(32, dtype=np.float32)


def graph(path, layer="proj", inputs=("x",), output="y", **options):
    """One MatMul by WEIGHT, in the format that the name asks for."""
    path = Path(path)
    node = helper.make_node("MatMul", [inputs[0], f"{layer}.weight"], [output])
    ports = [value(name, WEIGHT) for name in inputs], [value(output, WEIGHT)]
    made = save_onnx(
        path.with_suffix(".onnx"), [node], *ports, {f"{layer}.weight": WEIGHT}, **options
    )
    if path.suffix == ".xml":
        openvino.serialize(openvino.Core().read_model(made), path)
        os.remove(made)


def write(path, **fields):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(fields))


def files_in(folder):
    return sorted(
        str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()
    )


def pipeline(name):
    write("in/model_index.json", _class_name="StableDiffusionXLPipeline")
    write("in/scheduler/scheduler_config.json", steps_offset=1)
    write("in/tokenizer/vocab.json", a=0)
    layers = {"unet": "conv_in", "text_encoder": "fc", "text_encoder_2": "fc"}
    for part, layer in (
        layers | {"vae_encoder": "encoder.fc", "vae_decoder": "decoder.fc"}
    ).items():
        graph(f"in/{part}/{name}", layer)
        write(f"in/{part}/config.json", part=part)


PAST = ("input_ids", "past_key_values.0.key")


@pytest.mark.parametrize(
    ("graphs", "config", "task", "loader", "roles"),
    [
        (
            {"model.onnx": {"inputs": PAST, "output": "logits"}},
            {"architectures": ["LlamaForCausalLM"]},
            "text-generation-with-past",
            "ORTModelForCausalLM",
            {"model": None},
        ),
        (
            {"onnx/model.onnx": {"output": "last_hidden_state"}, "onnx/model_q4f16.onnx": {}},
            {"architectures": ["BertForMaskedLM"]},
            "feature-extraction",
            "ORTModelForFeatureExtraction",
            {"model": None},
        ),
        (
            {
                "encoder_model.onnx": {"inputs": ["input_features"]},
                "decoder_model.onnx": {},
                "decoder_with_past_model.onnx": {"inputs": PAST},
            },
            {},
            "automatic-speech-recognition-with-past",
            "ORTModelForSpeechSeq2Seq",
            {
                "encoder_model": "encoder",
                "decoder_model": "decoder",
                "decoder_with_past_model": "decoder with past",
            },
        ),
        (
            {
                f"openvino_{part}.xml": {}
                for part in (
                    "language_model",
                    "text_embeddings_model",
                    "vision_embeddings_model",
                    "tokenizer",
                    "detokenizer",
                )
            },
            {},
            "image-text-to-text",
            "OVModelForVisualCausalLM",
            {
                "language_model": "language model",
                "text_embeddings_model": "text embeddings",
                "vision_embeddings_model": "vision encoder",
                "tokenizer": "tokenizer",
                "detokenizer": "detokenizer",
            },
        ),
        (
            {"openvino_vision_encoder.xml": {}, "openvino_prompt_encoder_mask_decoder.xml": {}},
            {},
            "feature-extraction",
            "OVSamModel",
            {
                "vision_encoder": "vision encoder",
                "prompt_encoder_mask_decoder": "prompt encoder and mask decoder",
            },
        ),
        (
            {"openvino_model.xml": {}},
            {"architecture": "resnet18", "pretrained_cfg": {}},
            "image-classification",
            "OVModelForImageClassification",
            {"model": None},
        ),
    ],
)
def test_folders_are_known_and_saved_whole(graphs, config, task, loader, roles):
    write("in/config.json", **config, transformers_version="4.40.0")
    write("in/tokenizer.json", version="1.0")
    for name, options in graphs.items():
        graph(f"in/{name}", **options)
    found = report("inspect", "in")["export"]
    assert (found["task"], found["optimum_class"]) == (task, loader)
    assert {each["part"]: each["role"] for each in found["graphs"]} == roles
    assert {each["transformers_version"] for each in found["graphs"]} == {"4.40.0"}
    assert loader in run("inspect", "in").stdout

    convert("in", "out/", "--type", "f16")
    assert files_in("out") == [name for name in files_in("in") if "q4f16" not in name]
    assert Path("out/config.json").read_text() == Path("in/config.json").read_text()
    for name in set(graphs) & set(files_in("out")):
        inputs = dict.fromkeys(graphs[name].get("inputs", ["x"])[:1], IDENTITY)
        if "inputs" not in graphs[name]:
            expected = WEIGHT if "tokenizer" in name else WEIGHT.astype(np.float16)
            assert_computes(f"out/{name}", inputs, expected, 1e-6)


def test_variants_and_checkpoints_beside_an_export():
    graph("in/model.onnx")
    graph("in/model_fp16.onnx", "other")
    assert "'model_fp16.onnx'" in report("inspect", "in")["notes"][0]
    assert report("inspect", "in", "--variant", "fp16")["tensors"][0]["name"] == "other.weight"
    assert "no graph of the variant 'q4'" in refused("inspect", "in", "--variant", "q4")
    save_file({"proj.weight": -WEIGHT}, "in/model.safetensors")
    assert report("inspect", "in")["format"] == "safetensors"
    convert("in", "out/", "--weights", "in")
    assert files_in("out") == ["model.onnx"]
    assert_computes("out/model.onnx", {"x": IDENTITY}, -WEIGHT)
    graph("in/openvino_model.xml")
    convert("in", "ir/", "--format", "openvino")
    assert files_in("ir") == ["openvino_model.bin", "openvino_model.xml"]


@pytest.mark.parametrize(("name", "library"), [("model.onnx", "ORT"), ("openvino_model.xml", "OV")])
def test_a_pipeline_takes_each_components_weights(name, library):
    pipeline(name)
    kept = files_in("in")
    write("in/unet/model_cache/123.blob")
    found = report("inspect", "in")["export"]
    assert found["task"] == "text-to-image"
    assert found["optimum_class"] == f"{library}StableDiffusionXLPipeline"

    write("new/model_index.json", unet=[], vae=[], text_encoder=[], text_encoder_2=[])
    for part, weights in {
        "unet": {"conv_in.weight": 2 * WEIGHT},
        "vae": {"encoder.fc.weight": 3 * WEIGHT, "decoder.fc.weight": 4 * WEIGHT},
        "text_encoder": {"fc.weight": 5 * WEIGHT},
        "text_encoder_2": {"fc.weight": 6 * WEIGHT},
    }.items():
        os.mkdir(f"new/{part}")
        save_file(weights, f"new/{part}/model.safetensors")
    told = run("convert", "in", "out/", "--weights", "new").stderr
    assert "warning" not in told
    assert "no graph uses" not in told
    assert files_in("out") == kept
    parts = ["unet", "vae_encoder", "vae_decoder", "text_encoder", "text_encoder_2"]
    for factor, part in enumerate(parts, 2):
        assert_computes(f"out/{part}/{name}", {"x": IDENTITY}, factor * WEIGHT)

    told = run("convert", "in", "in/", "--force", "--weights", "new/unet").stderr
    assert "'vae_decoder' keeps its weights" in told
    assert_computes(f"in/unet/{name}", {"x": IDENTITY}, 2 * WEIGHT)
    assert "fit both" in refused("convert", "in", "x/", "--weights", "new/text_encoder")


def test_one_part_of_a_pipeline_and_its_weights_alone():
    pipeline("model.onnx")
    assert "pick one of" in refused("convert", "in", "out.onnx")
    assert "it has text_encoder, " in refused("inspect", "in", "--component", "vae")
    convert("in", "unet/", "--component", "unet")
    assert files_in("unet") == ["config.json", "model.onnx"]
    convert("in", "weights/", "--format", "safetensors")
    weights = load_file("weights/unet/model.safetensors")
    np.testing.assert_equal(weights, {"conv_in.weight": WEIGHT})
    assert not list(Path("weights").rglob("*.onnx"))


def test_the_data_of_a_variant_that_is_left_out_stays_behind():
    graph("in/model.onnx", save_as_external_data=True, location="a1b2c3")
    shutil.copy("in/model.onnx", "in/model_int8.onnx")
    shutil.copy("in/a1b2c3", "in/model_int8.onnx_data")
    convert("in", "out/")
    assert files_in("out") == ["model.onnx", "model.onnx_data"]
    assert_computes("out/model.onnx", {"x": IDENTITY}, WEIGHT)


def test_a_pipeline_does_not_go_on_without_a_damaged_config():
    pipeline("model.onnx")
    Path("in/vae_decoder/config.json").write_text('{"scaling_factor": 0.13')
    assert "vae_decoder/config.json" in refused("convert", "in", "out/")
