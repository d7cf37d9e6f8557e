"""The models around a video denoiser compute in ComfyUI what they do in diffusers."""

import dataclasses
from types import SimpleNamespace

import diffusers
import pytest
import torch

from support import comfyui
from support import video_specimens as video
from support.comfyui_twin import Twin
from support.command import convert, run
from support.family_checks import random_lora, save_lora
from support.libraries import randn, relative_error
from support.models import randomised
from support.video_twins import COSMOS, run_cosmos

FILES = [("model.safetensors", [], 1e-4), ("model.gguf", ["--type", "q8_0"], 0.03)]


def assert_within(limit, actual, expected):
    error = relative_error(torch.Tensor(actual), expected)
    print(f"relative error {error:.1e}")
    assert error < limit


PROMPT = video.text(1024), torch.arange(video.WORDS)[None]
ANIMA = Twin(
    video.SPECIMENS["cosmos"],
    "Anima",
    lambda model: video.joined(run_cosmos(model), model.preprocess_text_embeds(*PROMPT)),
    sizes=COSMOS,
)


def write_anima(file, *options):
    """Returns the text conditioner, which has the only size that ComfyUI builds."""
    conditioner = randomised(diffusers.AnimaTextConditioner())
    pipeline = video.save_pipeline(video.anima() | {"text_conditioner": conditioner})
    convert(pipeline, file, "--for", "comfyui", *options)
    return conditioner


@pytest.mark.parametrize(("file", "options", "limit"), FILES)
@torch.no_grad()
def test_anima_with_its_text_conditioner(file, options, limit):
    conditioner = write_anima(file, *options)
    expected = video.joined(ANIMA.specimen.output(), conditioner(*PROMPT))
    assert_within(limit, ANIMA.output(file), expected)


@pytest.mark.parametrize("dialect", ["comfyui", "kohya"])
@torch.no_grad()
def test_animas_lora_keeps_its_effect_in_both_components(dialect, caplog):
    conditioner = write_anima("model.safetensors")
    factors, merged = random_lora(ANIMA.specimen)
    text_factors, merged_conditioner = random_lora(SimpleNamespace(model=conditioner))
    both = {f"transformer.{layer}": pair for layer, pair in factors.items()}
    both |= {f"text_conditioner.{layer}": pair for layer, pair in text_factors.items()}
    source = save_lora(both, "diffusers.safetensors", key="{}.lora_{}.weight")
    run("lora", "convert", source, "lora.safetensors", "--dialect", dialect)

    before = video.joined(ANIMA.specimen.output(), conditioner(*PROMPT))
    after = video.joined(ANIMA.specimen.output(merged), merged_conditioner(*PROMPT))
    actual = ANIMA.output("model.safetensors", "lora.safetensors")
    assert_within(1e-3, actual - before, after - before)
    assert "lora key not loaded" not in caplog.text


@pytest.mark.parametrize(("file", "options", "limit"), FILES)
@torch.no_grad()
def test_the_connectors_of_ltx_2(file, options, limit):
    components = video.ltx_2_components("ltx-2.3")
    convert(video.save_pipeline(components), file, "--for", "comfyui", *options)
    connectors, streams = components["connectors"], [randn(1, 1024, width) for width in (128, 64)]
    mask = torch.zeros(1, 1, 1, 1024)
    expected = [
        connectors.video_connector(streams[0], mask)[0],
        connectors.audio_connector(streams[1], mask)[0],
    ]

    def connect(model):
        return model.preprocess_text_embeds(torch.cat(streams, 2), unprocessed=True)

    twin = Twin(video.SPECIMENS["ltx-2.3"], "LTXAV", connect)
    assert_within(limit, twin.output(file), torch.cat(expected, 2))


def load_vae(path):
    tensors, metadata = comfyui.comfy().utils.load_torch_file(path, return_metadata=True)
    return (
        comfyui.comfy().sd.VAE(sd=tensors, metadata=metadata, dtype=torch.float32).first_stage_model
    )


LTX = {"latent_channels": 128}
LTX_2_3 = LTX | {"block_out_channels": (256, 256, 256, 256)}
# ComfyUI builds most autoencoders at their published sizes only.
VAES = {
    "wan 2.1": ({}, 16),
    "ltx-2.3": (LTX_2_3, 128),
    "ltx-2": (LTX_2_3, 128),
    "hunyuan-video": ({"block_out_channels": (128, 256, 512, 512), "layers_per_block": 2}, 16),
    "cosmos": (dict.fromkeys(video.COSMOS_VAE), 16),
}


@pytest.mark.parametrize("name", VAES)
@torch.no_grad()
def test_an_autoencoder_decodes_the_same(name):
    changes, channels = VAES[name]
    specimen = video.AUTOENCODERS[name]
    config = {key: value for key, value in (specimen.config | changes).items() if value is not None}
    model = dataclasses.replace(specimen, config=config).model
    model.save_pretrained("folder")
    convert("folder", "vae.safetensors", "--for", "comfyui")
    # Only diffusers masks later frames in the attention of HunyuanVideo's autoencoder.
    code = randn(1, channels, 1 if name == "hunyuan-video" else 2, 2, 2)
    theirs = load_vae("vae.safetensors")
    if name == "cosmos":  # Only ComfyUI's class applies the statistics of the latents itself.
        decoded = theirs.decoder(theirs.post_quant_conv(code))
    else:
        decoded = theirs.decode(code)
    expected = model.decode(code).sample
    assert_within(1e-4, decoded.clamp(-1, 1), expected.clamp(-1, 1))
