"""`generate`, against diffusers. tests/slow has every scheduler with every export."""

import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import openvino.opset13
import pytest
import torch
import transformers
from onnx import numpy_helper
from PIL import Image
from safetensors.torch import load_file, save_file

from support import models, pipelines
from support.command import COMMAND, refused, report, run
from support.hub_fixtures import read_folder
from support.pipelines import (
    EXPORTERS,
    FAMILIES,
    PROMPTS,
    SCHEDULERS,
    arguments,
    assert_same_pictures,
    copy_of,
    edit,
    exported,
    original,
    ours,
    theirs,
    with_scheduler,
)
from support.running import runtimes_of_this_environment

pytestmark = pytest.mark.other_environment

__all__ = ["runtimes_of_this_environment"]


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("family", FAMILIES)
def test_each_export_of_each_family_with_its_defaults(family, exporter):
    assert_same_pictures(ours(exported(family, exporter)), theirs(original(family)))


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("family", ["sd1", "sd2"])
def test_each_scheduler_with_epsilon_and_with_v(family, scheduler):
    expected = theirs(with_scheduler(original(family), scheduler))
    assert_same_pictures(ours(exported(family, "onnx"), "--scheduler", scheduler), expected)


@pytest.mark.parametrize(
    ("scheduler", "steps", "settings"),
    [
        ("pndm", 5, {"skip_prk_steps": False}),
        ("pndm", 1, {"timestep_spacing": "trailing", "set_alpha_to_one": True}),
        ("pndm", 7, {"timestep_spacing": "linspace", "beta_schedule": "linear"}),
        ("ddim", 3, {"timestep_spacing": "trailing", "rescale_betas_zero_snr": True}),
        ("ddim", 3, {"clip_sample": True, "clip_sample_range": 0.7, "set_alpha_to_one": True}),
        ("ddim", 3, {"trained_betas": [0.02] * 50, "num_train_timesteps": 50}),
        ("euler", 6, {"timestep_spacing": "linspace", "final_sigmas_type": "sigma_min"}),
        ("euler", 4, {"use_karras_sigmas": True}),
        ("euler_a", 1, {"timestep_spacing": "trailing"}),
        ("euler_a", 3, {"timestep_spacing": "linspace", "use_karras_sigmas": True}),
        ("dpm++2m", 16, {"timestep_spacing": "linspace", "final_sigmas_type": "sigma_min"}),
        ("dpm++2m", 4, {"timestep_spacing": "trailing", "rescale_betas_zero_snr": True}),
        ("dpm++2m", 4, {"solver_order": 1, "beta_schedule": "squaredcos_cap_v2"}),
        ("dpm++2m", 4, {"use_karras_sigmas": True, "lambda_min_clipped": -np.inf}),
        ("lcm", 3, {"original_inference_steps": 20, "timestep_scaling": 0.001}),
    ],
)
def test_a_scheduler_heeds_its_config(scheduler, steps, settings):
    settings = settings | {"prediction_type": "v_prediction"}
    folder = copy_of("sdxl", "onnx", _class_name=SCHEDULERS[scheduler][0].__name__, **settings)
    expected = theirs(with_scheduler(original("sdxl"), scheduler, **settings), steps=steps)
    assert_same_pictures(ours(folder, steps=steps), expected)


def test_fractional_timesteps_reach_a_unet_that_was_exported_for_whole_ones():
    folder = copy_of("sd1", "intel", timestep_spacing="linspace")
    expected = theirs(with_scheduler(original("sd1"), "euler", timestep_spacing="linspace"))
    assert_same_pictures(ours(folder, "--scheduler=euler", "--static"), expected)

    # This one does arithmetic on the integer, so it cannot be given fractions.
    path = "unet/openvino_model.xml"
    model = openvino.Core().read_model(exported("sd1", "intel") / path)
    users = model.input("timestep").get_target_inputs()
    absolute = openvino.opset13.abs(model.input("timestep"))
    for user in users:
        user.replace_source_output(absolute.output(0))
    openvino.save_model(model, folder / path, False)
    assert "are rounded" in run(*arguments(folder, "--scheduler=euler", "--force")).stderr


def test_the_oversights_in_early_configs_are_corrected():
    folder = copy_of("sd2", "onnx", steps_offset=0, clip_sample=True)
    early = with_scheduler(original("sd2"), steps_offset=0, clip_sample=True)
    with pytest.warns(FutureWarning):
        pipeline = type(early)(**early.components)
    assert_same_pictures(ours(folder), theirs(pipeline))


@pytest.mark.parametrize(
    ("family", "exporter", "options"),
    [
        ("sdxl", "intel", ["--static"]),
        ("sdxl", "onnx", ["--static"]),
        ("sd1", "onnx", ["--runtime=openvino"]),
    ],
)
def test_several_prompts_images_and_negative_prompts(family, exporter, options):
    request = {"prompts": PROMPTS[1:3], "steps": 3, "seed": 2**40 + 5}
    negatives = [f"--negative-prompt={each}" for each in PROMPTS[3:5]]
    options = [
        *options,
        *negatives,
        "--images=2",
        "--size=48x24",
        "--guidance=3",
        "--scheduler=euler_a",
    ]
    expected = theirs(
        with_scheduler(original(family), "euler_a"),
        *request.values(),
        negative_prompt=PROMPTS[3:5],
        num_images_per_prompt=2,
        width=48,
        height=24,
        guidance_scale=3,
    )
    assert_same_pictures(ours(exported(family, exporter), *options, **request), expected)
    assert sorted(path.name for path in Path().iterdir()) == [f"out-{i}.png" for i in (1, 2, 3, 4)]


def test_without_guidance_a_negative_prompt_is_reported_as_idle():
    options = [exported("sd1", "onnx"), "--guidance=1", "--negative-prompt=blurry"]
    assert "no effect" in run(*arguments(*options)).stderr
    assert_same_pictures(ours(*options), theirs(original("sd1"), guidance_scale=1))


def test_an_sdxl_that_encodes_the_empty_prompt_and_shifts_its_latents():
    folder = copy_of("sdxl", "onnx")
    shifts = {"latents_mean": [9.0, -20.0, 3.0, 0.0], "latents_std": [1.0, 2.0, 0.5, 3.0]}
    edit(folder / "model_index.json", force_zeros_for_empty_prompt=False)
    edit(folder / "vae_decoder/config.json", **shifts)
    pipeline = pipelines.build("sdxl")
    pipeline.register_to_config(force_zeros_for_empty_prompt=False)
    pipeline.vae.register_to_config(**shifts)
    assert_same_pictures(ours(folder), theirs(pipeline))


@pytest.mark.parametrize("files", ["vocab.json", "tokenizer.json"])
def test_token_ids_are_those_of_transformers(files):
    folder = copy_of("sdxl", "onnx")
    prompts = [*PROMPTS, " ".join(PROMPTS), "an Unused0s bunused0", "".join(reversed(PROMPTS[4]))]
    expected = []
    for name, padding in [("tokenizer", pipelines.END), ("tokenizer_2", "!")]:
        shutil.rmtree(folder / name)
        tokenizer = transformers.CLIPTokenizer.from_pretrained(
            pipelines.save_tokenizer(folder / name, padding)
        )
        if files == "tokenizer.json":
            shutil.rmtree(folder / name)
            tokenizer.add_tokens(["unused0"])
            tokenizer.save_pretrained(folder / name)
            assert not (folder / name / "vocab.json").exists()
        expected.append(tokenizer(prompts, padding="max_length", truncation=True).input_ids)
    result = run(*arguments(folder, "--json", "--guidance=1", prompts=prompts, steps=1))
    for picture, *ids in zip(json.loads(result.stdout)["pictures"], *expected, strict=True):
        assert picture["token_ids"] == ids, picture["prompt"]
    cut = sum(len(ids) > 77 for ids in tokenizer(prompts).input_ids)
    assert 0 < cut == result.stderr.count("is cut: 75 tokens fit")


def test_a_token_beyond_the_encoders_table_is_refused():
    folder = copy_of("sd1", "intel")
    tokenizer = transformers.CLIPTokenizer.from_pretrained(folder / "tokenizer")
    tokenizer.add_tokens(["<stray>"])
    tokenizer.save_pretrained(folder / "tokenizer")
    assert "has only 700 tokens" in refused(*arguments(folder, prompts=["a <stray>"]))


def test_the_png_holds_the_settings_and_a_random_seed_can_be_used_again():
    folder = exported("sd1", "onnx")
    line = ["generate", folder, "--prompt", PROMPTS[4], "--negative-prompt=ugly", "--steps=2"]
    seed = report(*line, "--output=first.png")["pictures"][0]["settings"]["Seed"]
    assert (
        Image.open("first.png")
        .text["parameters"]
        .startswith(
            f"{PROMPTS[4]}\nNegative prompt: ugly\nSteps: 2, Sampler: pndm, CFG scale: 7.5, "
            f"Seed: {seed}, RNG: CPU, Size: 32x32, Model: sd1-onnx, Version: weightcast"
        )
    )
    assert seed in run(*line, "--output=again.png", "--seed", seed).stdout
    assert Path("again.png").read_bytes() == Path("first.png").read_bytes()
    assert report(*line, "--output=other.png")["pictures"][0]["settings"]["Seed"] != seed


def test_a_terminal_shows_each_step():
    reader, terminal = pty.openpty()
    line = [COMMAND, *arguments(exported("lcm", "onnx"), steps=3)]
    environment = os.environ | {"TERM": "xterm", "HF_HUB_DISABLE_PROGRESS_BARS": "0"}
    subprocess.run(line, stderr=terminal, env=environment, check=True)
    shown = os.read(reader, 1 << 16).decode()
    assert all(f"step {step} of 3" in shown for step in range(4))


def test_a_pipeline_on_the_hub_fetches_only_the_parts_in_use(hub):
    hub.add("me/sd", read_folder(exported("sd1", "intel")))
    assert_same_pictures(ours("hf://me/sd"), theirs(original("sd1")))
    cached = read_folder(next(Path("home/hub").glob("*/snapshots/*")))
    assert "unet/openvino_model.bin" in cached
    assert "vae_encoder/openvino_model.bin" not in cached


def reshaped(batch):
    """As optimum-intel's reshape() leaves a pipeline of 16 x 24 pixels."""
    folder = copy_of("sd1", "intel")
    pictures = batch // 2
    for part, shapes in {
        "text_encoder": {"input_ids": [pictures, 77]},
        "unet": {
            "sample": [batch, 4, 6, 4],
            "timestep": [1],
            "encoder_hidden_states": [batch, 77, 64],
        },
        "vae_decoder": {"latent_sample": [pictures, 4, 6, 4]},
    }.items():
        model = openvino.Core().read_model(exported("sd1", "intel") / part / "openvino_model.xml")
        model.reshape(shapes)
        openvino.save_model(model, folder / part / "openvino_model.xml", False)
    return folder


def test_a_static_export_gives_its_size_and_explains_its_batch():
    folder = reshaped(4)
    expected = theirs(original("sd1"), num_images_per_prompt=2, width=16, height=24)
    assert_same_pictures(ours(folder, "--images=2"), expected)
    message = refused(*arguments(folder, "--images=3", "--force", prompts=["a", "b"]))
    assert "batch of 4, but 2 prompts x 3 images x 2 for guidance = 12" in message
    assert "2 pictures with guidance, or 4 pictures at a time with --guidance 1" in message
    assert "width of 16, not 32" in refused(*arguments(folder, "--size=32x24"))


def test_a_vae_runs_in_f32_unless_its_activations_are_scaled():
    folder = copy_of("sd1", "intel")
    path = "vae_decoder/openvino_model.xml"
    model = openvino.Core().read_model(exported("sd1", "intel") / path)
    lower = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "bf16"})
    lower = lower.get_property("INFERENCE_PRECISION_HINT").to_string()

    def precisions():
        parts = report(*arguments(folder, "--precision=bf16", "--force", steps=1))["parts"]
        return parts["unet"]["precision"], parts["vae_decoder"]["precision"]

    assert precisions() == (lower, "f32")
    model.set_rt_info("8.0", ["runtime_options", "ACTIVATIONS_SCALE_FACTOR"])
    openvino.save_model(model, folder / path, False)
    assert precisions() == (lower, lower)


@pytest.mark.parametrize("part", ["text_encoder", "unet", "vae_decoder"])
def test_nan_is_an_error_that_names_the_part(part):
    folder = copy_of("sd1", "onnx")
    model = onnx.load(folder / part / "model.onnx")
    endings = ("conv_out.bias", "final_layer_norm.bias")
    bias = next(each for each in model.graph.initializer if each.name.endswith(endings))
    bias.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(bias) * np.nan, bias.name))
    onnx.save(model, folder / part / "model.onnx")
    assert f"the {part} gave NaN" in refused(*arguments(folder))


def closeness(pipeline, pictures, concepts):
    """Of each picture to each concept."""
    checker = pipeline.safety_checker
    features = pipeline.feature_extractor(list(pictures), return_tensors="pt").pixel_values
    with torch.no_grad():
        embeddings = checker.visual_projection(checker.vision_model(features)[1])
    return torch.cosine_similarity(embeddings[:, None], concepts[None], dim=-1)


@pytest.mark.parametrize(
    ("margin", "special_care", "flagged"), [(-0.003, 2, True), (0.003, 2, False), (0.003, -2, True)]
)
def test_the_safety_checker_that_optimum_intel_keeps(margin, special_care, flagged):
    """Its limit is put just below or just above where the picture lies."""
    folder, pipeline = copy_of("sd2", "intel"), pipelines.build("sd2")
    request = {"steps": 2, "width": 56, "height": 40}
    unchecked = theirs(pipeline, **request)
    checker = pipeline.safety_checker
    checker.concept_embeds_weights[:] = (
        closeness(pipeline, unchecked, checker.concept_embeds) + margin
    )
    checker.special_care_embeds_weights.fill_(special_care)
    path = folder / "safety_checker/model.safetensors"
    limits = {
        name: each for name, each in checker.state_dict().items() if name.endswith("_weights")
    }
    save_file(load_file(path) | limits, path)

    assert theirs(pipeline, **request).any() != flagged
    result = run(*arguments(folder, "--size=56x40", steps=2))
    assert np.asarray(Image.open("out.png")).any() != flagged
    assert ("safety checker flagged" in result.stderr) == flagged
    if special_care < 0:
        assert_same_pictures(
            ours(folder, "--size=56x40", "--no-safety-checker", steps=2), unchecked
        )


def test_an_export_of_the_old_script_with_its_safety_checker():
    pipeline = pipelines.build("sd2")
    blocks = {
        "down_block_types": ("DownEncoderBlock2D",) * 4,
        "up_block_types": ("UpDecoderBlock2D",) * 4,
    }
    vae = models.vae(block_out_channels=(32,) * 4, layers_per_block=1, **blocks)
    # One level takes odd latents, and those do not fill torch's blocks of 16 random numbers.
    blocks = {"down_block_types": ("DownBlock2D",), "up_block_types": ("UpBlock2D",)}
    unet = models.unet(block_out_channels=(32,), layers_per_block=1, **blocks)
    pipeline = type(pipeline)(**pipeline.components | {"vae": vae, "unet": unet})
    request = {"steps": 2, "num_images_per_prompt": 2, "width": 24, "height": 40}
    checker = pipeline.safety_checker
    near = closeness(pipeline, theirs(pipeline, **request), checker.concept_embeds)
    widest = (near[0] - near[1]).abs().argmax()
    checker.concept_embeds_weights[widest] = near[:, widest].mean()
    expected = theirs(pipeline, **request)
    assert sorted(each.any() for each in expected) == [False, True]

    folder = pipelines.export_as_the_old_script_did(pipeline, "old")
    for runtime in ["onnxruntime", "openvino"]:
        actual = ours(folder, "--images=2", "--size=24x40", "--runtime", runtime, steps=2)
        assert np.abs(actual.astype(int) - expected).max() <= 2


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"_class_name": "UniPCMultistepScheduler"}, [], '"UniPCMultistepScheduler" is not supp'),
        ({"prediction_type": "sample"}, [], 'prediction_type = "sample" is not supported'),
        ({"thresholding": True}, ["--scheduler=ddim"], "thresholding = true is not supported"),
        ({"use_beta_sigmas": True}, ["--scheduler=euler"], "use_beta_sigmas = true"),
        ({"_class_name": "DPMSolverMultistepScheduler", "solver_order": 3}, [], "solver_order = 3"),
        ({"beta_schedule": "sigmoid"}, [], 'beta_schedule = "sigmoid"'),
        ({"beta_start": "low"}, [], 'beta_start = "low" has the wrong type'),
        ({"num_train_timesteps": 5}, [], "--steps goes from 1 to 4"),
        ({"original_inference_steps": 4}, ["--scheduler=lcm"], "original_inference_steps, 4"),
        ({}, ["--scheduler=heun"], "use pndm, ddim, euler"),
        ({}, ["--size=30x32"], "width must be a multiple of 4"),
        ({}, ["--size=28x32"], "try sides that are multiples of 8"),
        ({}, ["--size=28x32", "--runtime=openvino", "--static"], "multiples of 8"),
        ({}, ["--images=0"], "ask for 1 to"),
        ({}, ["--negative-prompt=a", "--negative-prompt=b"], "2 negative prompts for 1 prompt"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(settings, options, message):
    assert message in refused(*arguments(copy_of("sd1", "onnx", **settings), *options))


def test_other_mistakes_are_explained():
    folder = copy_of("sdxl", "onnx")
    assert "no prompt" in refused(*arguments(folder, prompts=[]))
    assert "not UTF-8" in refused(*arguments(folder, prompts=["caf\udce9"]))
    assert "whole number" in refused(*arguments(folder, seed=-1))
    assert "FILE.png" in refused("generate", folder, "--prompt=a", "--output=out.jpg")
    assert "no unet graph" in refused(*arguments(folder / "vae_decoder"))
    (folder / "tokenizer_2/merges.txt").write_text("a b c\n")
    (folder / "tokenizer_2/tokenizer.json").unlink(missing_ok=True)
    assert "tokenizer_2/merges.txt: a merge needs 'b c'" in refused(*arguments(folder))
    shutil.rmtree(folder / "text_encoder")
    assert "refiner" in refused(*arguments(folder))
    Path("out.png").touch()
    assert "--force" in refused(*arguments(folder))
