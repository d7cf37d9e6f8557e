"""Scaled FP8 lies only where ComfyUI applies scales, and is announced as it expects.

ComfyUI cannot be installed here, so these assert what it was seen to do (docs/targets.md).
"""

import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from support import models
from support.command import convert, refused, report, run
from support.converters import DENOISER, from_original
from support.libraries import assert_same, load, randn, relative_error, save
from support.models import weights_of

E4M3 = torch.float8_e4m3fn
MARKER = torch.zeros(0, dtype=E4M3)
FP8 = {"format": "float8_e4m3fn"}


def scaled(tensors, layer, scale_name="scale_weight"):
    """The layer's codes and scale."""
    weight = tensors[f"{layer}.weight"]
    scale = weight.abs().max() / 448
    return {f"{layer}.weight": (weight / scale).to(E4M3), f"{layer}.{scale_name}": scale}


def scaled_layers(path):
    return {name.removesuffix(".scale_weight") for name in load(path) if ".scale_weight" in name}


def findings(path, *options):
    return "\n".join(report("verify", path, *options, status=1)["findings"])


def as_bytes(description):
    return torch.tensor(list(json.dumps(description).encode()), dtype=torch.uint8)


def original_flux():
    save(weights_of(models.flux(num_layers=1, num_single_layers=1)), "hub.safetensors")
    convert("hub.safetensors", "flux.safetensors", "--layout", "original")
    return load("flux.safetensors")


@pytest.mark.parametrize(
    ("family", "reached"),
    [("sdxl", [DENOISER]), ("flux", [DENOISER, "text_encoders.t5xxl.transformer."])],
)
def test_a_checkpoint_s_clip_and_autoencoder_keep_their_values(family, reached):
    models.save_pipeline(family, "pipeline")
    convert("pipeline", "plain.safetensors", "--layout", "original")
    convert("plain.safetensors", "out.safetensors", "--type", "fp8_scaled")
    run("verify", "out.safetensors", "--for", "comfyui")
    written = load("out.safetensors")
    assert {name for name in written if "scaled_fp8" in name} == {f"{p}scaled_fp8" for p in reached}

    def rest(tensors):
        return {name: each for name, each in tensors.items() if not name.startswith(tuple(reached))}

    assert_same(rest(written), rest(load("plain.safetensors")))


@pytest.mark.parametrize(
    "tensors",
    [
        lambda: weights_of(models.clip(num_hidden_layers=1)),
        lambda: weights_of(models.t5(d_model=768, num_layers=1)),
        lambda: {"controlnet_blocks.0.weight": randn(64, 64)},
        lambda: {"a.lora_down.weight": randn(32, 64), "a.lora_up.weight": randn(64, 32)},
    ],
    ids=["clip", "t5-base", "controlnet", "lora"],
)
@pytest.mark.parametrize("options", [["--type", "fp8_scaled"], ["--rule", ".=fp8_scaled"]])
def test_a_model_of_plain_layers_is_not_scaled(tensors, options):
    convert(save(tensors(), "in.safetensors"), "out.safetensors", *options)
    assert_same(load("out.safetensors"), load("in.safetensors"))


def test_a_scaled_clip_is_reported_and_decoded():
    plain = {f"text_model.{k}": v for k, v in weights_of(models.clip(num_hidden_layers=1)).items()}
    layer = next(name for name in plain if name.endswith("fc1.weight")).removesuffix(".weight")
    parts = scaled(plain, layer)
    save(plain | parts | {"scaled_fp8": MARKER}, "in.safetensors")
    assert "ignore their scales" in findings("in.safetensors", "--for", "comfyui")
    convert("in.safetensors", "out.safetensors", "--for", "comfyui")
    codes, scale = parts.values()
    assert_same(load("out.safetensors"), plain | {f"{layer}.weight": codes.float() * scale})


def test_a_checkpoint_of_no_known_family_is_scaled_under_its_denoiser_s_prefix_alone():
    names = ["model.time_in.0", "vae.decoder.attn.q", "text_encoders.hydit_clip.transformer.q", "b"]
    save({f"{name}.weight": randn(64, 64) for name in names}, "in.safetensors")
    convert("in.safetensors", "out.safetensors", "--type", "fp8_scaled", "--for", "comfyui")
    assert scaled_layers("out.safetensors") == {"model.time_in.0"}

    written = load("out.safetensors")
    written["scaled_fp8"] = written.pop("model.scaled_fp8")
    assert "not where ComfyUI looks" in findings(save(written, "astray.safetensors"))
    convert("astray.safetensors", "moved.safetensors")
    assert_same(load("moved.safetensors"), load("out.safetensors"))


def test_scaled_fp8_gets_comfyui_s_names_unasked():
    model = models.flux(num_layers=1, num_single_layers=1)
    model.save_pretrained("flux")
    convert("flux", "out.safetensors", "--type", "fp8_scaled")
    run("verify", "out.safetensors", "--for", "comfyui")
    assert "double_blocks.0.img_attn.qkv" in scaled_layers("out.safetensors")
    convert("out.safetensors", "decoded.safetensors", "--type", "f32")
    decoded = from_original(model, load("decoded.safetensors"))
    assert all(relative_error(decoded[k], each) < 0.04 for k, each in weights_of(model).items())


def test_scaled_fp8_in_diffusers_names_is_neither_written_nor_passed():
    plain = weights_of(models.flux(num_layers=1, num_single_layers=1))
    run("verify", save(plain, "in.safetensors"), "--for", "comfyui")
    command = ["convert", "in.safetensors", "out.safetensors", "--type", "fp8_scaled"]
    assert "--layout original" in refused(*command, "--layout", "diffusers")
    parts = scaled(plain, "transformer_blocks.0.ff.net.2") | {"scaled_fp8": MARKER}
    assert "drops the scales" in findings(save(plain | parts, "x.safetensors"), "--for", "comfyui")

    save({"joint_transformer_blocks.0.attn.add_k_proj.weight": randn(64, 64)}, "in.safetensors")
    assert "another --type" in refused(*command)


@pytest.mark.parametrize("in_metadata", [True, False])
def test_new_scales_take_the_spelling_that_the_file_has(in_metadata):
    plain = original_flux()
    old, new = "double_blocks.0.img_mlp.0", "double_blocks.0.txt_mlp.0"
    tensors = plain | scaled(plain, old, "weight_scale")
    metadata = {"_quantization_metadata": json.dumps({"layers": {old: FP8}})}
    if not in_metadata:
        metadata, tensors[f"{old}.comfy_quant"] = None, as_bytes(FP8)
    save_file(tensors, "in.safetensors", metadata)
    mixed = tensors | scaled(plain, new) | {"scaled_fp8": MARKER}
    save_file(mixed, "mixed.safetensors", metadata)
    assert "two ways" in findings("mixed.safetensors", "--for", "comfyui")

    for source, options in [("in", ["--rule", f"{new}=fp8_scaled"]), ("mixed", [])]:
        convert(f"{source}.safetensors", "out.safetensors", *options)
        run("verify", "out.safetensors", "--for", "comfyui")
        written = load("out.safetensors")
        if in_metadata:
            with safe_open("out.safetensors", "pt") as file:
                layers = json.loads(file.metadata()["_quantization_metadata"])["layers"]
            assert layers == {old: FP8, new: FP8}
        else:
            assert json.loads(bytes(written.pop(f"{new}.comfy_quant"))) == FP8
        assert_same(written, tensors | scaled(plain, new, "weight_scale"))


def test_scales_that_nothing_announces_to_comfyui_are_an_obstacle():
    plain = original_flux()
    save(plain | scaled(plain, "single_blocks.0.linear2", "weight_scale"), "in.safetensors")
    assert "does not decode FP8_SCALED" in findings("in.safetensors", "--for", "comfyui")
    convert("in.safetensors", "out.safetensors", "--for", "comfyui", "--type", "fp8_scaled")
    assert "single_blocks.0.linear2" in scaled_layers("out.safetensors")


@pytest.mark.parametrize(("scales", "status"), [((64, 1), 0), ((), 1)])
def test_sdcpp_takes_int8_with_a_scale_for_each_row(scales, status):
    layer = "double_blocks.0.img_attn.proj"
    parts = {
        f"{layer}.weight": torch.ones(64, 64, dtype=torch.int8),
        f"{layer}.weight_scale": torch.ones(scales),
        f"{layer}.comfy_quant": as_bytes({"format": "int8_tensorwise"}),
    }
    run("verify", save(original_flux() | parts, "in.safetensors"), "--for", "sdcpp", status=status)


def test_a_plain_cast_to_fp8_spares_a_checkpoint_s_autoencoder_and_noise_levels():
    vae = weights_of(models.modern_vae())
    spared = {f"vae.{name}": each for name, each in vae.items()} | {"edm_mean": randn(4)}
    denoiser = {DENOISER + name: each for name, each in original_flux().items()}
    convert(save(denoiser | spared, "in.safetensors"), "out.safetensors", "--type", "f8_e4m3")
    cast = {name: each.to(E4M3) for name, each in denoiser.items()}
    assert_same(load("out.safetensors"), cast | spared)

    convert(save(vae, "vae.safetensors"), "out.safetensors", "--type", "f8_e4m3")
    assert {each.dtype for each in load("out.safetensors").values()} == {E4M3}
