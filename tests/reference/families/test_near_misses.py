"""A model with weights that its nearest family lacks is never treated as that family."""

from pathlib import Path

import pytest
import torch

from support import models
from support.command import convert, dtypes, refused, report, run
from support.libraries import assert_same, load, randn, save
from support.models import weights_of

PREFIX = "model.diffusion_model."


@pytest.fixture
def flux():
    """A small Flux in its original names, without a prefix."""
    models.flux(num_layers=1, num_single_layers=1).save_pretrained("flux")
    convert("flux", "flux.safetensors", "--layout", "original")
    return {name.removeprefix(PREFIX): tensor for name, tensor in load("flux.safetensors").items()}


def under(prefix, tensors):
    return {prefix + name: tensor for name, tensor in tensors.items()}


def test_a_relative_is_shown_as_one_and_keeps_its_names(flux):
    tensors = flux | {"double_blocks.0.face_attn.weight": randn(64, 64)}
    path = save(tensors, "relative.safetensors")
    assert report("inspect", path)["family"] == "flux-like"
    assert "Relative of Flux" in run("inspect", path).stdout

    error = refused("convert", path, "out/", "--layout", "diffusers")
    assert "double_blocks.0.face_attn.weight" in error
    assert "--exclude" not in error
    convert(path, "out/")
    assert not Path("out/config.json").exists()
    assert_same(load(next(Path("out").glob("*.safetensors"))), tensors)


def test_a_relative_is_quantized_whole_and_its_own_ends_stay_in_floats(flux):
    extra = {"face_in.weight": randn(64, 64), "double_blocks.0.face_attn.weight": randn(64, 64)}
    convert(save(flux | extra, "in.safetensors"), "out.gguf", "--type", "q8_0", "--for", "comfyui")
    types = dtypes("out.gguf")
    assert set(types) == set(flux | extra)
    assert [types[name] for name in extra] == ["F16", "Q8_0"]


def test_a_relative_in_diffusers_names_gets_no_config_and_no_file_for_comfyui():
    tensors = weights_of(models.flux(num_layers=1, num_single_layers=1))
    path = save(tensors | {"face_in.weight": randn(64, 64)}, "in.safetensors")
    assert "config" in refused("convert", path, "out/", "--layout", "diffusers")
    assert "face_in.weight" in refused("convert", path, "out.gguf", "--for", "comfyui")


def test_a_language_model_keeps_a_head_that_llama_cpp_has_no_name_for():
    models.language_model().save_pretrained("llama")
    tensors = load("llama/model.safetensors") | {"score.weight": randn(2, 64)}
    save(tensors, "llama/model.safetensors")
    assert "score.weight" in refused("convert", "llama", "out.gguf", "--for", "llamacpp")
    convert("llama", "out.gguf")
    assert set(dtypes("out.gguf")) == set(tensors)


@pytest.mark.parametrize("prefix", ["", PREFIX])
def test_what_is_no_weight_stops_nothing(flux, prefix):
    extras = {
        "model_sampling.sigmas": torch.rand(100),
        f"{prefix}img_in.position_ids": torch.arange(4),
        f"{prefix}double_blocks.0.img_attn.comfy_attention.config": torch.ones(9).byte(),
    }
    path = save(under(prefix, flux) | extras, "in.safetensors")
    assert report("inspect", path)["family"] == "flux"
    convert(path, "out/")
    name = "diffusion_pytorch_model.safetensors"
    assert_same(load(f"out/{name}"), load(f"flux/{name}"))


def test_a_known_model_is_not_cut_out_of_an_unknown_one(flux):
    path = save(under("dit.", flux) | {"bridge.weight": randn(64, 64)}, "in.safetensors")
    assert "bridge.weight" in refused("convert", path, "out.gguf", "--for", "comfyui")
    assert "bridge.weight" in refused("convert", path, "out/", "--layout", "diffusers")
    convert(path, "out.gguf", "--for", "comfyui", "--component", "transformer")
    assert set(dtypes("out.gguf")) == set(flux)


def test_a_checkpoint_does_not_lose_a_component_that_is_unknown(flux):
    tensors = under(PREFIX, flux) | under("vae.", weights_of(models.vae()))
    path = save(tensors | {"text_encoders.new.weight": randn(64, 64)}, "in.safetensors")
    assert "text_encoders.new.weight" in refused("convert", path, "out/", "--layout", "diffusers")
    # A GGUF for ComfyUI holds the denoiser alone, whatever lies beside it.
    convert(path, "out.gguf", "--for", "comfyui")
    assert set(dtypes("out.gguf")) == set(flux)


def test_an_unknown_checkpoint_is_not_called_by_the_name_of_its_autoencoder():
    tensors = under("vae.", weights_of(models.vae())) | {f"{PREFIX}new.weight": randn(8, 8)}
    found = report("inspect", save(tensors, "in.safetensors"))
    assert (found["family"], found["comfyui_folder"]) == (None, "checkpoints")
    assert [each["family"] for each in found["recognised"]] == ["vae"]


def test_inspect_says_where_a_file_belongs_and_what_it_runs_with(flux):
    def folder_of(tensors):
        return report("inspect", save(tensors, "in.safetensors"))["comfyui_folder"]

    vae, module = weights_of(models.vae()), "diffusion_model.double_blocks.0.img_attn.proj"
    lora = {f"{module}.lora_A.weight": randn(2, 64), f"{module}.lora_B.weight": randn(64, 2)}
    assert folder_of(vae) == "vae"
    assert folder_of(weights_of(models.clip())) == "text_encoders"
    assert folder_of(lora) == "loras"
    assert folder_of({"clip_l": randn(2, 768), "clip_g": randn(2, 1280)}) == "embeddings"
    assert folder_of({"other.weight": randn(8, 8)}) is None
    assert folder_of(under(PREFIX, flux) | under("vae.", vae)) == "checkpoints"
    assert folder_of(flux) == "diffusion_models"
    text = run("inspect", "in.safetensors").stdout
    assert "models/diffusion_models" in text
    assert "CLIP-L, T5-XXL (models/text_encoders)" in text
