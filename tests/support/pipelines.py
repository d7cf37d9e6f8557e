"""Small random pipelines, their exports by the optimum packages, and diffusers' pictures."""

import copy
import functools
import json
import re
import shutil
import subprocess
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import diffusers
import numpy as np
import onnx
import tokenizers
import torch
import transformers
from diffusers.pipelines.stable_diffusion import StableDiffusionSafetyChecker
from PIL import Image
from safetensors.torch import load_file, save_file

from support import environments, models
from support.command import ROOT, report

PROMPTS = [
    "a photo of an astronaut riding a horse!",
    "It's 2024, and WE'VE paid $12345.67 -- wow!!! (masterpiece:1.2)",
    "Grüße aus KÖLN, naïve cafe\u0301, İstanbul'da ẞ",
    "ΟΔΥΣΣΕΥΣ и Кошка на крыше",
    "一只在月光下的猫。東京タワー、고양이 \u1100\u1161",
    "قطة على السطح ٣ חתול बिल्ली छत पर แมว",
    "🙂👩\u200d🚀 ½ x² Ⅷ ﬁne \u00ad\x7f",
    " tabs\tand\nnew\u00a0lines\u3000\u2028\x85 \x1c here ",
    "<|endoftext|> in <|StartOfText|>the middle''s",
    "",
]
SCHEDULERS = {
    "pndm": (diffusers.PNDMScheduler, {}),
    "ddim": (diffusers.DDIMScheduler, {}),
    "euler": (diffusers.EulerDiscreteScheduler, {}),
    "euler_a": (diffusers.EulerAncestralDiscreteScheduler, {}),
    "dpm++2m": (diffusers.DPMSolverMultistepScheduler, {}),
    "dpm++2m_karras": (diffusers.DPMSolverMultistepScheduler, {"use_karras_sigmas": True}),
    "lcm": (diffusers.LCMScheduler, {}),
}
FAMILIES = ["sd1", "sd2", "sdxl", "lcm"]
EXPORTERS = ["onnx", "intel"]
VOCABULARY = 700
START, END = "<|startoftext|>", "<|endoftext|>"
_made = tempfile.TemporaryDirectory()
diffusers.utils.logging.disable_progress_bar()


@functools.cache
def _merges():
    learner = transformers.CLIPTokenizer().backend_tokenizer
    trainer = tokenizers.trainers.BpeTrainer(end_of_word_suffix="</w>", show_progress=False)
    learner.train_from_iterator(PROMPTS, trainer)
    return json.loads(learner.to_str())["model"]["merges"][: VOCABULARY - 520]


def save_tokenizer(folder, padding=END):
    """In the files and the order of Stable Diffusion's own."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    words = [*alphabet, *(each + "</w>" for each in alphabet), *map("".join, _merges())]
    words = list(dict.fromkeys([*words, *(f"unused{i}" for i in range(VOCABULARY))]))
    words = words[: VOCABULARY - 2]
    special = {"bos_token": START, "eos_token": END, "unk_token": END}
    special = {
        key: {"content": each, "normalized": True, "lstrip": False, "rstrip": False}
        for key, each in special.items()
    } | {"pad_token": padding}
    files = {
        "vocab.json": json.dumps({word: i for i, word in enumerate([*words, START, END])}),
        "merges.txt": "#version: 0.2\n" + "".join(f"{a} {b}\n" for a, b in _merges()),
        "special_tokens_map.json": json.dumps(special),
        "tokenizer_config.json": json.dumps({"model_max_length": 77}),
    }
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        Path(folder, name).write_text(text)
    return folder


def _tokenizer(padding):
    folder = save_tokenizer(tempfile.mkdtemp(dir=_made.name), padding)
    return transformers.CLIPTokenizer.from_pretrained(folder)


def _clip(kind=transformers.CLIPTextModel, **changes):
    ids = {"vocab_size": VOCABULARY, "bos_token_id": VOCABULARY - 2, "eos_token_id": VOCABULARY - 1}
    return models.clip(kind, num_hidden_layers=2, **ids, **changes)


def _unet(**changes):
    config = {
        "block_out_channels": (32, 64),
        "layers_per_block": 1,
        "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D"),
        "up_block_types": ("CrossAttnUpBlock2D", "UpBlock2D"),
    }
    return models.unet(**config | changes)


def _safety_parts():
    """No picture comes close enough to a concept to be flagged."""
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
    vision = sizes | {"num_hidden_layers": 2, "image_size": 24, "patch_size": 8}
    config = transformers.CLIPConfig(vision_config=vision, projection_dim=16)
    checker = models.randomised(StableDiffusionSafetyChecker(config))
    checker.concept_embeds_weights.fill_(2)
    checker.special_care_embeds_weights.fill_(2)
    extractor = transformers.CLIPImageProcessorPil(size=24, crop_size=24)
    return {"safety_checker": checker, "feature_extractor": extractor}


def build(family, seed=0):
    """With its family's usual scheduler. SD 2 predicts v here, as its larger models do,
    and is the one with a safety checker."""
    betas = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
    settings = betas | {"steps_offset": 1, "set_alpha_to_one": False, "clip_sample": False}
    parts = {"text_encoder": _clip(), "tokenizer": _tokenizer(END)}
    unchecked = {
        "safety_checker": None,
        "feature_extractor": None,
        "requires_safety_checker": False,
    }
    if family == "sdxl":
        kind, scheduler = diffusers.StableDiffusionXLPipeline, diffusers.EulerDiscreteScheduler
        settings |= {"timestep_spacing": "leading", "skip_prk_steps": True}
        parts |= {
            "unet": _unet(
                use_linear_projection=True,
                addition_embed_type="text_time",
                addition_time_embed_dim=256,
                projection_class_embeddings_input_dim=6 * 256 + 64,
                cross_attention_dim=128,
            ),
            "text_encoder_2": _clip(transformers.CLIPTextModelWithProjection, hidden_act="gelu"),
            "tokenizer_2": _tokenizer("!"),
        }
    elif family == "lcm":
        kind, scheduler = diffusers.LatentConsistencyModelPipeline, diffusers.LCMScheduler
        parts |= unchecked | {"unet": _unet(time_cond_proj_dim=32)}
    elif family == "sd2":
        kind, scheduler = diffusers.StableDiffusionPipeline, diffusers.DDIMScheduler
        settings |= {"prediction_type": "v_prediction", "skip_prk_steps": True}
        parts |= {"unet": _unet(use_linear_projection=True), "tokenizer": _tokenizer("!")}
        parts |= _safety_parts()
    else:
        kind, scheduler = diffusers.StableDiffusionPipeline, diffusers.PNDMScheduler
        settings |= {"skip_prk_steps": True}
        parts |= unchecked | {"unet": _unet()}
    parts["vae"] = models.vae(
        layers_per_block=1, scaling_factor=0.13 if family == "sdxl" else 0.18215
    )
    for index, name in enumerate(["unet", "vae", "text_encoder", "text_encoder_2"]):
        if name in parts:
            models.randomised(parts[name], 4 * seed + index)
    pipeline = kind(**parts, scheduler=scheduler.from_config(settings))
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


original = functools.cache(build)


def save_source(pipeline, folder):
    """As published pipelines are, with the names of transformers 4, which every version reads."""
    pipeline.save_pretrained(folder)
    for part, old, new in [
        ("text_encoder", r"^(?=embeddings|encoder|final)", "text_model."),
        ("safety_checker", r"^vision_model\.(?!vision_model)", "vision_model.vision_model."),
    ]:
        if (path := Path(folder, part, "model.safetensors")).exists():
            tensors = {
                re.sub(old, new, name): each.clone() for name, each in load_file(path).items()
            }
            save_file(tensors, path, {"format": "pt"})
    for path in Path(folder).rglob("*.json"):
        path.write_text(path.read_text().replace("ImageProcessorPil", "ImageProcessor"))
    for name in {"tokenizer", "tokenizer_2"} & set(pipeline.components):
        shutil.rmtree(Path(folder, name))
        save_tokenizer(Path(folder, name), getattr(pipeline, name).pad_token)
    return Path(folder)


def export(exporter, *folders):
    python = environments.python_of(f"optimum-{exporter}")
    command = [python, "-I", ROOT / "tests/support/export_pipelines.py", exporter, *folders]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[-3000:]


@functools.cache
def _exports():
    folders = [save_source(original(family), Path(_made.name, family)) for family in FAMILIES]
    pool = ThreadPoolExecutor()
    return {exporter: pool.submit(export, exporter, *folders) for exporter in EXPORTERS}


def exported(family, exporter):
    """Made once in a session, so tests change a copy."""
    environments.require_mark()
    _exports()[exporter].result()
    return Path(_made.name, f"{family}-{exporter}")


def copy_of(family, exporter, **scheduler_settings):
    folder = Path(shutil.copytree(exported(family, exporter), "pipeline"))
    edit(folder / "scheduler/scheduler_config.json", **scheduler_settings)
    return folder


def edit(path, **settings):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | settings))


class Call(torch.nn.Module):
    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs):
        return self.call(*inputs)


def export_as_the_old_script_did(pipeline, folder):
    """No configs beside the graphs, I32 ids, an F32 timestep for each row, and weights.pb."""
    save_source(pipeline, folder)
    unet, vae, checker = pipeline.unet, pipeline.vae, pipeline.safety_checker
    latents = torch.zeros(2, 4, 8, 8)
    parts = {
        "text_encoder": (
            Call(pipeline.text_encoder, lambda ids: pipeline.text_encoder(ids)[:2]),
            {"input_ids": torch.ones(1, 77, dtype=torch.int32)},
            ["last_hidden_state", "pooler_output"],
        ),
        "unet": (
            Call(unet, lambda *inputs: unet(*inputs)[0]),
            {
                "sample": latents,
                "timestep": torch.ones(2),
                "encoder_hidden_states": torch.zeros(2, 77, 64),
            },
            ["out_sample"],
        ),
        "vae_decoder": (
            Call(vae, lambda x: vae.decode(x)[0]),
            {"latent_sample": latents},
            ["sample"],
        ),
        "safety_checker": (
            Call(checker, checker.forward_onnx),
            {"clip_input": torch.zeros(1, 3, 24, 24), "images": torch.zeros(1, 32, 32, 3)},
            ["out_images", "has_nsfw_concepts"],
        ),
    }
    for name in ["text_encoder", "unet", "vae", "safety_checker"]:
        shutil.rmtree(Path(folder, name))
    for name, (model, inputs, outputs) in parts.items():
        Path(folder, name).mkdir()
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                model.eval(),
                tuple(inputs.values()),
                Path(folder, name, "model.onnx"),
                input_names=list(inputs),
                output_names=outputs,
                dynamic_axes={key: list(range(each.ndim)) for key, each in inputs.items()},
                opset_version=14,
                dynamo=False,
            )
    path = Path(folder, "unet/model.onnx")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.pb")
    Path(folder, "model_index.json").write_text(
        json.dumps(
            {"_class_name": "OnnxStableDiffusionPipeline"}
            | {name: ["diffusers", "OnnxRuntimeModel"] for name in parts}
        )
    )
    return Path(folder)


def with_scheduler(pipeline, name=None, **settings):
    kind, implied = SCHEDULERS[name] if name else (type(pipeline.scheduler), {})
    saved = json.loads(pipeline.scheduler.to_json_string())
    changed = copy.copy(pipeline)
    changed.scheduler = kind.from_config(saved | settings | implied)
    return changed


def theirs(pipeline, prompt=PROMPTS[0], steps=5, seed=7, **options):
    generator = torch.Generator().manual_seed(seed)
    with warnings.catch_warnings(action="ignore"):
        result = pipeline(prompt, num_inference_steps=steps, generator=generator, **options)
    return np.stack(result.images)


def arguments(folder, *options, prompts=PROMPTS[:1], steps=5, seed=7):
    line = ["generate", folder, "--output=out.png", f"--steps={steps}", f"--seed={seed}", *options]
    return line + [word for prompt in prompts for word in ("--prompt", prompt)]


def ours(folder, *options, **request):
    written = report(*arguments(folder, "--force", *options, **request))["pictures"]
    return np.stack([Image.open(each["file"]) for each in written])


def assert_same_pictures(actual, expected):
    assert actual.shape == expected.shape
    # A picture that is flat or saturated would match whatever led to it.
    assert expected.std() > 20
    assert np.isin(expected, [0, 255]).mean() < 0.5
    assert np.abs(actual.astype(int) - expected).max() <= 2
