"""A denoiser's prediction is taken from wherever its files state it, and is never guessed."""

import functools
import tempfile
from pathlib import Path

import diffusers
import pytest
import safetensors.torch
import torch

import weightcast
from support import models
from support.command import convert, refused, tensors
from support.libraries import load

LDM_YAML = "model:\n  params:\n    {}\n    unet_config: {{}}\n"
SGM_YAML = (
    "model:\n  params:\n    denoiser_config:\n      params:\n        scaling_config:\n"
    "          target: sgm.modules.diffusionmodules.denoiser_scaling.VScaling\n"
)


@functools.cache
def weights(family):
    with tempfile.TemporaryDirectory() as folder:
        pipeline, file = models.save_pipeline(family, f"{folder}/in"), f"{folder}/a.safetensors"
        convert(pipeline, file, "--layout", "original")
        return {name: each.clone() for name, each in load(file).items()}


def checkpoint(family, metadata=None, markers=()):
    marked = weights(family) | {name: torch.zeros(0) for name in markers}
    safetensors.torch.save_file(marked, "model.safetensors", metadata)
    return "model.safetensors"


def prediction_of(source, *options):
    convert(source, "out/", *options)
    return diffusers.EulerDiscreteScheduler.from_pretrained("out/scheduler").config.prediction_type


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"modelspec.prediction_type": "v"}, "v_prediction"),
        ({"modelspec.prediction_type": "epsilon"}, "epsilon"),
        ({"modelspec.architecture": "stable-diffusion-v2-768-v"}, "v_prediction"),
        ({"modelspec.prediction_type": "epsilon", "ss_v_parameterization": "True"}, "v_prediction"),
    ],
)
def test_metadata_states_it(metadata, expected):
    assert prediction_of(checkpoint("sd2", metadata)) == expected


@pytest.mark.parametrize(
    ("family", "text", "encoding", "expected"),
    [
        ("sd2", LDM_YAML.format('parameterization: "v"'), "utf-8", "v_prediction"),
        ("sd2", LDM_YAML.format("parameterization: v"), "utf-16", "v_prediction"),
        ("sd2", LDM_YAML.format("# parameterization: v"), "utf-8-sig", "epsilon"),
        ("sdxl", SGM_YAML, "utf-8", "v_prediction"),
    ],
)
def test_the_yaml_beside_it_states_it_also_through_a_link(family, text, encoding, expected):
    Path("model.yaml").write_text(text, encoding, newline="\r\n")
    Path("linked.safetensors").symlink_to(checkpoint(family))
    assert prediction_of("model.safetensors") == expected
    assert prediction_of("linked.safetensors") == expected


def test_a_marker_outweighs_a_default_yaml_and_default_metadata():
    Path("model.yaml").write_text(LDM_YAML.format("timesteps: 1000"))
    source = checkpoint("sd1", {"modelspec.prediction_type": "epsilon"}, ["v_pred"])
    assert prediction_of(source) == "v_prediction"
    assert prediction_of(source, "--prediction", "epsilon") == "epsilon"


def test_unmarked_sd2_is_refused_until_something_states_it():
    source = checkpoint("sd2")
    assert "--prediction" in refused("convert", source, "out/")
    with pytest.raises(weightcast.UsageError, match="--prediction"):
        weightcast.convert(source, "out/", layout="diffusers")
    assert prediction_of(source, "--prediction", "v") == "v_prediction"
    assert prediction_of(source, "--like", models.save_pipeline("sd2", "like")) == "epsilon"


def test_the_checkpoint_outweighs_the_scheduler_of_like():
    source = checkpoint("sd1", {"modelspec.prediction_type": "v"})
    assert prediction_of(source, "--like", models.save_pipeline("sd1", "like")) == "v_prediction"


@pytest.mark.parametrize("output", ["half.safetensors", "half.gguf"])
def test_what_a_yaml_states_goes_into_the_file_as_comfyui_reads_it(output):
    Path("model.yaml").write_text(SGM_YAML)
    convert(checkpoint("sdxl"), output, "--type", "f16")
    assert "v_pred" in tensors(output)


@pytest.mark.parametrize("part", ["unet", "unet/diffusion_pytorch_model.safetensors"])
def test_a_unet_named_within_its_pipeline_keeps_the_pipeline_s_prediction(part):
    models.save_pipeline("sd1", "sd", diffusers.DDIMScheduler(prediction_type="v_prediction"))
    convert(f"sd/{part}", "unet.safetensors", "--layout", "original")
    assert "v_pred" in tensors("unet.safetensors")


def test_flow_models_ignore_a_trainer_s_default():
    convert(checkpoint("flux", {"modelspec.prediction_type": "v"}), "out.safetensors")
    assert "v_pred" not in tensors("out.safetensors")


def test_an_edm_pipeline_gets_the_markers_that_comfyui_reads():
    scheduler = diffusers.EDMEulerScheduler(prediction_type="v_prediction", sigma_max=120.0)
    convert(models.save_pipeline("sdxl", "cos", scheduler), "a.safetensors", "--layout", "original")
    written = load("a.safetensors")
    assert written["edm_vpred.sigma_max"].item() == 120
    assert "v_pred" not in written


def test_qwen_image_s_zero_timestep_travels_as_a_marker():
    kind, marker = diffusers.QwenImageTransformer2DModel, "__index_timestep_zero__"
    sizes = {"num_layers": 1, "num_attention_heads": 1, "joint_attention_dim": 32}
    kind(**sizes, zero_cond_t=True).save_pretrained("edit")
    kind(**sizes).save_pretrained("plain")
    convert("edit", "edit.safetensors", "--for", "comfyui")
    assert any(name.endswith(marker) for name in tensors("edit.safetensors"))

    safetensors.torch.save_file(load("edit.safetensors"), "bare.safetensors")
    convert("bare.safetensors", "back/", "--like", "plain")
    model, loading = kind.from_pretrained("back", output_loading_info=True)
    assert model.config.zero_cond_t
    assert not loading["unexpected_keys"]


def test_an_output_is_not_left_under_a_statement_of_the_other_prediction():
    pipeline = models.save_pipeline("sd1", "sd")
    Path("out.yaml").write_text(LDM_YAML.format("parameterization: v"))
    assert "out.yaml" in refused("convert", pipeline, "out.safetensors", "--layout", "original")
    source = checkpoint("sd1", markers=["v_pred"])
    line = ["convert", source, "sd/unet/", "--component", "unet", "--force"]
    assert "scheduler_config.json" in refused(*line)
