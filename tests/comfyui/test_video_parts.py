"""The models around a video denoiser compute in ComfyUI what they do in diffusers."""

import dataclasses

import diffusers
import pytest
import torch

from support import comfyui
from support import video_specimens as video
from support.comfyui_twin import Twin
from support.command import convert
from support.libraries import randn, relative_error
from support.models import randomised
from support.video_twins import COSMOS, run_cosmos, run_wan

FILES = [("model.safetensors", [], 1e-4), ("model.gguf", ["--type", "q8_0"], 0.03)]


def assert_within(limit, actual, expected):
    error = relative_error(torch.Tensor(actual), expected)
    print(f"relative error {error:.1e}")
    assert error < limit


@pytest.mark.parametrize(("file", "options", "limit"), FILES)
@torch.no_grad()
def test_anima_with_its_text_conditioner(file, options, limit):
    conditioner = randomised(diffusers.AnimaTextConditioner())
    convert(
        video.save_pipeline(video.anima() | {"text_conditioner": conditioner}),
        file,
        "--for",
        "comfyui",
        *options,
    )
    states, ids = video.text(1024), torch.arange(video.WORDS)[None]

    def run(model):
        return video.joined(run_cosmos(model), model.preprocess_text_embeds(states, ids))

    specimen = video.SPECIMENS["cosmos"]
    expected = video.joined(specimen.output(), conditioner(states, ids))
    assert_within(limit, Twin(specimen, "Anima", run, sizes=COSMOS).output(file), expected)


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

    def run(model):
        return model.preprocess_text_embeds(torch.cat(streams, 2), unprocessed=True)

    twin = Twin(video.SPECIMENS["ltx-2.3"], "LTXAV", run)
    assert_within(limit, twin.output(file), torch.cat(expected, 2))


def test_wan_animate_2_is_known_by_its_metadata():
    specimen = video.SPECIMENS["wan-animate-2"]
    specimen.model.save_pretrained("folder")
    for file, options, _ in FILES:
        convert("folder", file, "--for", "comfyui", *options)
        assert Twin(specimen, "WAN_Animate2", run_wan).output(file).isfinite().all()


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
