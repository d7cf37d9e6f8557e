"""What a video model's single file holds beside its denoiser: settings and other models."""

import dataclasses
import json

import diffusers
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from support.command import convert
from support.family_checks import families_in
from support.libraries import assert_same, gguf_fields, gguf_tensors, load, save
from support.models import weights_of
from support.video_specimens import SPECIMENS, anima, ltx_2_components, save_pipeline

WEIGHTS = "diffusion_pytorch_model.safetensors"


def stored_config(path):
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["config"])


def as_published(ours, path="published.safetensors"):
    """The file without weightcast's own metadata."""
    with safe_open(ours, "pt") as file:
        kept = {key: text for key, text in file.metadata().items() if key == "config"}
    save_file(load(ours), path, kept)
    return path


def varied(name, **settings):
    return dataclasses.replace(SPECIMENS[name], config=SPECIMENS[name].config | settings)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("minimax-h3", {"rope_theta": 12345.0, "norm_eps": 0.1, "qk_norm_eps": 0.2}),
        ("ltx-video", {"num_attention_heads": 4, "attention_head_dim": 32}),
        ("ltx-2", {"rope_type": "interleaved", "rope_theta": 50.0, "base_height": 512}),
        ("ltx-2.3", {"cross_attn_timestep_scale_multiplier": 10, "pos_embed_max_pos": 3}),
        ("wan-animate-2", {}),
        ("ltx-2 vae", {"upsample_residual": (True, False, False), "decoder_causal": True}),
    ],
)
def test_unusual_settings_come_back_from_what_comfyui_reads(name, settings):
    specimen = varied(name, **settings)
    specimen.single_file()
    convert(as_published("ours.safetensors"), "back/")
    back = diffusers.AutoModel.from_pretrained("back")
    torch.testing.assert_close(specimen.output(back), specimen.output())


def test_h3_gets_the_frequencies_that_diffusers_computes():
    specimen = varied("minimax-h3", attention_head_dim=128, rope_freq_dim=16, rope_theta=10000.0)
    assert torch.equal(load(specimen.single_file())["rope.inv_freq"], specimen.model.rope.inv_freq)


def test_a_gguf_for_comfyui_states_the_settings_that_its_source_lost():
    connector = "video_embeddings_connector.transformer_1d_blocks.0.attn1.to_q.weight"
    tensors = load(SPECIMENS["ltx-2.3"].single_file())
    tensors[connector] = torch.ones(128, 128)
    convert(save(tensors, "in.safetensors"), "out.gguf", "--for", "comfyui")
    settings = json.loads(gguf_fields("out.gguf")["config"])["transformer"]
    assert settings["rope_type"] == "split"
    assert settings["av_ca_timestep_scale_multiplier"] == 1000
    assert settings["cross_attention_adaln"]
    assert settings["apply_gated_attention"]


def test_settings_that_a_file_has_are_left_alone():
    config = '{"transformer": {"rope_type": "interleaved"}}'
    save_file(load(SPECIMENS["ltx-2"].single_file()), "in.safetensors", {"config": config})
    convert("in.safetensors", "out.gguf", "--for", "comfyui")
    assert gguf_fields("out.gguf")["config"] == config


def test_the_makers_animate_2_gets_comfyuis_names_and_its_mark():
    ours = load(SPECIMENS["wan-animate-2"].single_file())
    wrapped = {}
    for name, tensor in ours.items():
        words = name.split(".")
        wrapped[".".join([*words[:2], "block", *words[2:]]) if words[0] == "blocks" else name] = (
            tensor
        )
    convert(save(wrapped, "maker.safetensors"), "out.safetensors", "--for", "comfyui")
    assert_same(load("out.safetensors"), ours)
    assert stored_config("out.safetensors") == {"transformer": {"model_type": "animate2"}}


def test_tencents_separate_projections_are_fused_for_comfyui():
    ours = load(SPECIMENS["hunyuan-video-1.5"].single_file())
    apart = {}
    for name, tensor in ours.items():
        if name.startswith("double_blocks") and "_qkv" in name:
            apart |= {
                name.replace("qkv", x): rows for x, rows in zip("qkv", tensor.chunk(3), strict=True)
            }
        else:
            apart[name] = tensor
    convert(save(apart, "tencent.safetensors"), "out.safetensors", "--for", "comfyui")
    assert_same(load("out.safetensors"), ours)


def assert_holds(folder, components):
    for name, model in components.items():
        assert_same(load(f"{folder}/{name}/{WEIGHTS}"), weights_of(model))
        back = type(model).from_pretrained(f"{folder}/{name}")
        shown = {key: value for key, value in model.config.items() if not key.startswith("_")}
        assert json.dumps({key: back.config[key] for key in shown}) == json.dumps(shown)


@pytest.mark.parametrize("index", ["model_index.json", "modular_model_index.json"])
def test_animas_text_conditioner_moves_into_its_denoiser_and_out_again(index):
    components = anima()
    assert families_in(save_pipeline(components, index))[0] == "anima"
    convert("pipeline", "ours.safetensors", "--for", "comfyui")
    single = as_published("ours.safetensors")
    assert families_in(single) == ["anima"]
    embedding = components["text_conditioner"].embed.weight
    assert torch.equal(load(single)["net.llm_adapter.embed.weight"], embedding)
    convert(single, "back/")
    assert_holds("back", components)


@pytest.mark.parametrize(
    "source", [["pipeline"], ["pipeline", "--component", "transformer"], ["pipeline/transformer"]]
)
def test_animas_gguf_has_its_text_conditioner_in_floats(source):
    save_pipeline(anima())
    convert(source[0], "out.gguf", *source[1:], "--type", "q8_0", "--for", "comfyui")
    types = {name: tensor.tensor_type.name for name, tensor in gguf_tensors("out.gguf").items()}
    assert types["blocks.0.mlp.layer1.weight"] == "Q8_0"
    assert types["llm_adapter.blocks.0.mlp.0.weight"] == "F16"


@pytest.mark.parametrize("version", ["ltx-2", "ltx-2.3"])
def test_ltx_2_becomes_one_checkpoint_and_a_pipeline_again(version):
    components = ltx_2_components(version)
    convert(save_pipeline(components), "ours.safetensors", "--for", "comfyui")
    assert stored_config("ours.safetensors").keys() == {
        "transformer",
        "vae",
        "audio_vae",
        "vocoder",
    }
    names = load("ours.safetensors").keys()
    assert "model.diffusion_model.audio_embeddings_connector.learnable_registers" in names
    assert any(name.startswith("text_embedding_projection.") for name in names)
    convert(as_published("ours.safetensors"), "back/")
    pipeline = diffusers.LTX2Pipeline.from_pretrained("back", text_encoder=None, tokenizer=None)
    for name, model in components.items():
        assert_same(weights_of(pipeline.components[name]), weights_of(model))
    assert_holds("back", {name: components[name] for name in ("connectors", "vocoder")})


def test_ltx_2s_gguf_has_its_connectors_and_their_sizes():
    convert(save_pipeline(ltx_2_components("ltx-2.3")), "out.gguf", "--for", "comfyui")
    assert "video_embeddings_connector.learnable_registers" in gguf_tensors("out.gguf")
    settings = json.loads(gguf_fields("out.gguf")["config"])["transformer"]
    assert settings["connector_num_layers"] == 1
    assert settings["audio_connector_attention_head_dim"] == 16
    convert("out.gguf", "back/")
    assert_same(load(f"back/{WEIGHTS}"), weights_of(SPECIMENS["ltx-2.3"].model))
