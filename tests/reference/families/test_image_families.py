"""The families of image models, judged by diffusers' classes and its own converters."""

import diffusers
import pytest
import torch
import transformers
from diffusers.loaders import single_file_utils as theirs

from support import models
from support.adapters import assert_same_change, merged
from support.command import convert, dtypes, refused, report, run
from support.converters import under, with_constant
from support.family_checks import (
    check_diffusers_reads_the_single_file,
    check_round_trip,
    families_in,
    random_lora,
    save_lora,
)
from support.image_specimens import SPECIMENS
from support.libraries import assert_same, load, randn, save
from support.models import weights_of

DENOISERS = [name for name, each in SPECIMENS.items() if name == each.family and "2D" in each.kind]


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_folder_becomes_a_single_file_and_comes_back(name):
    check_round_trip(SPECIMENS[name])


@pytest.mark.parametrize("name", [name for name in SPECIMENS if SPECIMENS[name].diffusers_reads_it])
def test_diffusers_reads_our_single_file(name):
    check_diffusers_reads_the_single_file(SPECIMENS[name])


def from_chroma(tensors, config):
    convert = theirs.convert_chroma_transformer_checkpoint_to_diffusers
    return with_constant(convert, 3072, 64)(tensors)


def from_lumina2(tensors, config):
    split = torch.split
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "split", lambda qkv, _, dim: split(qkv, [72, 24, 24], dim))
        return theirs.convert_lumina2_to_diffusers(tensors)


def from_sana(tensors, config):
    unused = {"pos_embed": None, "y_embedder.y_embedding": None}
    return theirs.convert_sana_transformer_to_diffusers(tensors | unused)


def from_flux2_vae(tensors, config):
    statistics = {name: each for name, each in tensors.items() if name.startswith("bn.")}
    return theirs.convert_ldm_vae_checkpoint(tensors, config) | statistics


CONVERTERS = {
    "chroma": from_chroma,
    "lumina2": from_lumina2,
    "sana": from_sana,
    "flux2-vae": from_flux2_vae,
}


@pytest.mark.parametrize("name", CONVERTERS)
def test_diffusers_converters_agree_where_its_loader_fails(name):
    model, tensors = SPECIMENS[name].model, load(SPECIMENS[name].single_file())
    assert_same(CONVERTERS[name](tensors, model.config), weights_of(model))


def fused_flux3(tensors):
    """As in the INT8 file for ComfyUI."""
    for name in [name for name in tensors if "q_proj" in name]:
        pieces = [tensors.pop(name.replace("q_proj", f"{each}_proj")) for each in "qkv"]
        tensors[name.replace("q_proj", "qkv")] = torch.cat(pieces)
    return tensors


def with_bfl_quantizers(tensors):
    for coder, layer in [("encoder", "quant_conv"), ("decoder", "post_quant_conv")]:
        for end in ("weight", "bias"):
            tensors[f"{coder}.{layer}.{end}"] = tensors.pop(f"{layer}.{end}")
    return tensors


def adding(*names):
    return lambda tensors: tensors | {name: randn(4, 4) for name in names}


PUBLISHED_FORMS = {
    "flux3": fused_flux3,
    "flux3 distilled": adding("repa_projectors.0.weight"),
    "flux2-vae": with_bfl_quantizers,
    "z-image": adding("norm_final.weight"),
    "krea2": adding("last.up.weight", "last.down.weight"),
}


@pytest.mark.parametrize("name", PUBLISHED_FORMS)
def test_other_published_forms_give_the_same_weights(name):
    specimen = SPECIMENS[name]
    convert(save(PUBLISHED_FORMS[name](load(specimen.single_file())), "in.safetensors"), "back/")
    back = diffusers.AutoModel.from_pretrained("back")
    assert_same(weights_of(back), weights_of(specimen.model))


def test_a_setting_that_shapes_do_not_show_is_not_guessed():
    assert "--like" in refused("convert", SPECIMENS["sana"].single_file(), "back/")


def test_sana_s_table_of_positions_shows_its_resolution():
    tensors = load(SPECIMENS["sana"].single_file()) | {"pos_embed": randn(1, 128 * 128, 64)}
    convert(save(tensors, "4k.safetensors"), "back/", "--like", "folder")
    back = diffusers.AutoModel.from_pretrained("back").config
    assert (back.sample_size, back.interpolation_scale) == (128, 2.0)


PIPELINES = {
    "z-image": ("ZImage", "qwen3_4b", lambda: models.language_model(transformers.Qwen3ForCausalLM)),
    "auraflow": ("AuraFlow", "pile_t5xl", models.umt5),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_becomes_one_checkpoint_and_comes_back(name):
    title, encoder, build_encoder = PIPELINES[name]
    kind = getattr(diffusers, f"{title}Pipeline")
    parts = {
        "transformer": SPECIMENS[name].model,
        "vae": models.modern_vae(),
        "text_encoder": build_encoder(),
    }
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler()
    kind(tokenizer=None, scheduler=scheduler, **parts).save_pretrained("pipeline")
    convert("pipeline", "single.safetensors", "--for", "comfyui")
    assert under(f"text_encoders.{encoder}.transformer.", load("single.safetensors"))
    convert("single.safetensors", "back/")
    back = diffusers.DiffusionPipeline.from_pretrained("back", tokenizer=None)
    assert type(back) is kind
    for component, model in parts.items():
        assert_same(weights_of(getattr(back, component)), weights_of(model))


def test_ming_image_is_not_taken_for_z_image():
    tensors = load(SPECIMENS["z-image"].single_file())
    marked = save(tensors | {"__ming_image__": torch.empty(0)}, "marked.safetensors")
    config = 'config={"transformer": {"image_model": "ming_image"}}'
    convert("single.safetensors", "described.safetensors", "--set", config)
    assert families_in(marked) == families_in("described.safetensors") == ["ming-image"]


# The layers that trainers adapt are inside the numbered blocks.
def block_layers(model):
    linear = [name for name, each in model.named_modules() if isinstance(each, torch.nn.Linear)]
    return [name for name in linear if name.partition(".")[0].endswith(("blocks", "layers"))]


TRAINERS = {
    "diffusers": {},
    "ai-toolkit": {"key": "diffusion_model.{}.lora_{}.weight"},
    "DiffSynth": {"key": "{}.lora_{}.default.weight"},
    "OneTrainer": {
        "key": "lora_transformer_{}.lora_{}.weight",
        "letters": ("down", "up"),
        "dot": "_",
    },
    "SimpleTuner": {"key": "lycoris_{}.lora_{}.weight", "letters": ("down", "up"), "dot": "_"},
}


@pytest.mark.parametrize("name", DENOISERS)
def test_a_lora_in_any_trainer_s_keys_merges_into_the_single_file(name):
    specimen = SPECIMENS[name]
    factors, adapted = random_lora(specimen, block_layers(specimen.model))
    adapted.save_pretrained("adapted")
    convert("adapted", "expected.safetensors", "--layout", "original")
    base, expected = specimen.single_file(), load("expected.safetensors")
    loras = [save_lora(factors, f"{who}.safetensors", **form) for who, form in TRAINERS.items()]
    run("lora", "convert", loras[0], "kohya.safetensors", "--dialect", "kohya", "--base", base)
    for lora in [*loras, "kohya.safetensors"]:
        assert_same_change(merged(base, lora), expected, load(base))


@pytest.mark.parametrize(
    ("layer", "is_base_fused"), [("qkv", True), ("k_proj", True), ("attn.to_k", False)]
)
def test_a_lora_for_flux3_fits_both_forms_of_its_attention(layer, is_base_fused):
    down, up = randn(2, 64), randn(192 if layer == "qkv" else 64, 2, seed=1)
    lora = save_lora(
        {f"txt_mode_blocks.0.{layer}": (down, up)}, "lora.safetensors", **TRAINERS["ai-toolkit"]
    )
    base = load(SPECIMENS["flux3"].single_file())
    expected = dict(base)
    for letter, rows in zip("qkv" if layer == "qkv" else "k", up.split(64), strict=True):
        name = f"txt_mode_blocks.0.{letter}_proj.weight"
        expected[name] = base[name] + rows @ down
    if is_base_fused:
        base, expected = fused_flux3(base), fused_flux3(expected)
    run("lora", "convert", lora, "kohya.safetensors", "--dialect", "kohya")
    for each in (lora, "kohya.safetensors"):
        assert_same_change(merged(base, each), expected, base)


# Only its width tells a LoRA for Sana from one for LTX-Video, or one for Chroma from one for Flux.
@pytest.mark.parametrize("name", [name for name in DENOISERS if name not in ("sana", "chroma")])
def test_a_lora_is_told_from_those_of_other_families(name):
    factors, _ = random_lora(SPECIMENS[name], block_layers(SPECIMENS[name].model))
    source = save_lora(factors, "diffusers.safetensors")
    run("lora", "convert", source, "kohya.safetensors", "--dialect", "kohya")
    for lora in (source, "kohya.safetensors"):
        assert report("inspect", lora)["lora"]["family"] == name


@pytest.mark.parametrize("name", DENOISERS)
def test_only_layers_inside_blocks_are_quantized(name):
    SPECIMENS[name].model.save_pretrained("folder")
    convert("folder", "out.gguf", "--type", "q8_0", "--layout", "diffusers")
    quantized = {name for name, dtype in dtypes("out.gguf").items() if dtype == "Q8_0"}
    assert quantized
    assert quantized <= {f"{layer}.weight" for layer in block_layers(SPECIMENS[name].model)}
