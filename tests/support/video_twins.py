"""The video models that ComfyUI has, and the inputs that match those of their specimens."""

import contextlib
from unittest.mock import patch

import torch

from support import comfyui
from support import video_specimens as video
from support.comfyui_twin import Twin
from support.video_specimens import DENOISERS, TIME, joined, latents, picture, sound, text


def run_h3(model):
    """Both kinds of token get one timestep, as in the specimen."""
    shifts = {f"minimax_h3_sigma_shift_{kind}": 1 for kind in ("video", "audio")}
    stereo = sound(32).transpose(1, 2)[..., None]
    frames, audio = model([latents(24, 1), stereo], TIME, text(), shifts)
    return -joined(video.h3_tokens(frames), audio[..., 0].transpose(1, 2))


def run_ltx_video(model):
    return video.ltx_tokens(model(latents(32), TIME / 1000, text(), None))


@contextlib.contextmanager
def with_streams_in_step(model):
    """ComfyUI lets the sound attend to the video after the video has attended to the sound. In
    diffusers both see the earlier state, so the norm that follows gets the previous one's input."""
    kernels = comfyui.comfy().quant_ops.ck
    norm, inputs = kernels.rms_adaln, []

    def delayed(states, *modulation):
        is_after_sound = bool(inputs) and inputs[-1] is None
        inputs.append(inputs[-2] if is_after_sound else states.clone())
        return norm(inputs[-1], *modulation)

    for block in model.transformer_blocks:
        block.audio_to_video_attn.register_forward_hook(lambda *_: inputs.append(None))
    with patch.object(kernels, "rms_adaln", delayed):
        yield


def run_ltx_2(model):
    widths = [128, 64] if model.caption_proj_before_connector else [video.TEXT_WIDTH] * 2
    mel = sound(128).unflatten(2, (8, 16)).transpose(1, 2)
    with with_streams_in_step(model):
        frames, audio = model(
            [latents(32), mel], TIME / 1000, torch.cat(video.ltx_texts(widths), 2)
        )
    return joined(video.ltx_tokens(frames), audio.transpose(1, 2))


def run_cosmos(model):
    return model(latents(model.in_channels), TIME / 1000, text(1024))


def run_hunyuan_video(model):
    return model(latents(16), TIME, text(), text(768)[:, 0], guidance=TIME / 250)


def run_hunyuan_video_15(model):
    sigmas = {"sigmas": TIME / 1000, "sample_sigmas": torch.tensor([0.25, 0.1])}
    conditions = {"txt_byt5": text(1472), "clip_fea": picture(1152)}
    return model(latents(65), TIME, text(), **conditions, transformer_options=sigmas)


def run_wan(model, **conditions):
    return model(latents(36), TIME, video.wan_text(), picture(1280), **conditions)


def run_vace(model):
    control = latents(96, seed=5)[:, None]
    return model(latents(16), TIME, text(4096), vace_context=control, vace_strength=[1.0])


def run_animate(model):
    return run_wan(model, pose_latents=latents(16, 1, seed=5), face_pixel_values=video.faces())


def run_animate_2(model):
    """diffusers' pass over the reference has a time step of 1, and pads the text with zeros."""
    padded = torch.nn.functional.pad(text(4096), (0, 0, 0, 512 - video.WORDS))
    return model(latents(36), torch.ones(1), padded, picture(1280))[0]


# ComfyUI builds the parts that read faces at their published sizes only.
FACES = {
    "num_layers": 5,
    "inject_face_latents_blocks": 5,
    "motion_encoder_size": 512,
    "motion_encoder_channel_sizes": None,
    "motion_style_dim": 512,
    "motion_encoder_dim": 512,
    "face_encoder_hidden_dim": 1024,
}
COSMOS = {"num_heads": 2}
COSMOS_1 = COSMOS | {
    "num_blocks": 2,
    "rope_h_extrapolation_ratio": 1.0,
    "rope_w_extrapolation_ratio": 1.0,
}
COSMOS_VIDEO = COSMOS | {"rope_h_extrapolation_ratio": 3.0, "rope_w_extrapolation_ratio": 3.0}


def twins(*rows):
    return {name: Twin(DENOISERS[name], *rest) for name, *rest in rows}


TWINS = twins(
    ("minimax-h3", "MiniMaxH3", run_h3),
    ("ltx-video", "LTXV", run_ltx_video),
    *[
        (name, "LTXAV", run_ltx_2, {}, {"connector_num_layers": 0})
        for name in ("ltx-2", "ltx-2.3", "ltx-2.5")
    ],
    ("cosmos-1", "CosmosT2V", run_cosmos, {}, COSMOS_1, True),
    ("cosmos", "CosmosT2IPredict2", run_cosmos, {}, COSMOS),
    ("cosmos video", "CosmosI2VPredict2", run_cosmos, {}, COSMOS_VIDEO),
    ("hunyuan-video", "HunyuanVideo", run_hunyuan_video),
    ("hunyuan-video-1.5", "HunyuanVideo15", run_hunyuan_video_15),
    ("wan", "WAN21_I2V", run_wan),
    ("wan vace", "WAN21_Vace", run_vace),
    ("wan-animate", "WAN22_Animate", run_animate, FACES),
    ("wan-animate-2", "WAN_Animate2", run_animate_2),
)
