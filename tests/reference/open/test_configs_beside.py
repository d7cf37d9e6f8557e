"""The configs around a weight file reach the output, and those of other things do not."""

import json
import shutil
from pathlib import Path

import diffusers
import pytest
import torch
import transformers

from support import models
from support.command import convert, refused, report
from support.libraries import load, randn, save

WEIGHTS = "diffusion_pytorch_model.safetensors"


@pytest.mark.parametrize(
    "source", [f"unet/{WEIGHTS}", "unet/tuned.safetensors", "link.safetensors"]
)
def test_a_weight_file_takes_the_config_beside_it(source):
    unet = models.unet(attention_head_dim=2)
    unet.save_pretrained("unet")
    shutil.copy(f"unet/{WEIGHTS}", "unet/tuned.safetensors")
    Path("link.safetensors").symlink_to(f"unet/{WEIGHTS}")
    convert(source, "out/")
    loaded = diffusers.UNet2DConditionModel.from_pretrained("out")
    torch.testing.assert_close(models.output_of(loaded), models.output_of(unet), atol=1e-4, rtol=0)


def test_a_config_that_is_not_the_file_s_stays_out_of_it():
    models.vae().save_pretrained("vae")
    save(models.weights_of(models.vae(latent_channels=8)), "vae/other.safetensors")
    assert report("inspect", "vae/other.safetensors")["config"] is None
    Path("config.json").write_text(json.dumps({"server": "example"}))
    assert report("inspect", save({"a": randn(2)}, "model.safetensors"))["config"] is None


def test_the_scale_of_a_lone_vae_is_not_guessed():
    vae = models.vae(scaling_factor=0.13025)
    vae.save_pretrained("like")
    convert("like", "ours.safetensors", "--layout", "original")
    bare = save(load("ours.safetensors"), "a.safetensors")
    assert "scaling_factor" in refused("convert", bare, "out/")
    convert(bare, "out/", "--like", "like")
    assert diffusers.AutoencoderKL.from_pretrained("out").config.scaling_factor == 0.13025


@pytest.mark.parametrize("source", ["chat", "chat/model.safetensors"])
@pytest.mark.parametrize("file", ["a.gguf", "a.safetensors", "a.pt"])
def test_the_stop_tokens_survive_a_single_file(source, file):
    model = models.language_model(num_hidden_layers=1)
    model.generation_config = transformers.GenerationConfig(eos_token_id=[2, 7])
    model.save_pretrained("chat")
    convert(source, file)
    convert(file, "back/")
    assert type(model).from_pretrained("back").generation_config.eos_token_id == [2, 7]


def test_settings_of_quantizing_in_a_file_of_their_own_are_obeyed():
    Path("m").mkdir()
    codes = {"fc.weight": torch.ones(4, 64, dtype=torch.int8), "fc.scale": torch.full((4, 1), 0.5)}
    file = save(codes, f"m/{WEIGHTS}")
    Path("m/config.json").write_text(json.dumps({"_class_name": "Toy"}))
    settings = {"quant_method": "sdnq", "weights_dtype": "int8"}
    Path("m/quantization_config.json").write_text(json.dumps(settings))
    convert("m", "out/", "--type", "f32")
    assert torch.equal(load(f"out/{WEIGHTS}")["fc.weight"], torch.full((4, 64), 0.5))
    assert not Path("out/quantization_config.json").exists()

    Path("m/quantization_config.json").write_text(json.dumps(settings | {"use_hadamard": True}))
    convert("m", "copy.safetensors")
    for source in ["m", file, "copy.safetensors"]:
        assert "use_hadamard" in refused("convert", source, "a.safetensors", "--type", "f32")
