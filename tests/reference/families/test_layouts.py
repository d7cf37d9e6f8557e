"""Between diffusers' folders and the original single files."""

import json
from pathlib import Path

import diffusers
import pytest
import torch
import transformers

from support import models
from support.command import convert, dtypes, refused, report, run, tensors
from support.converters import DENOISER, from_original, under
from support.libraries import assert_same, gguf_tensors, load, randn, read, save
from support.models import output_of, weights_of

FAMILIES = ["sd1", "sd2", "sdxl", "sd3", "flux", "wan"]
# Where other programs look for the models whose names are not those of transformers.
PLACES = {
    "sd1": {"unet": DENOISER, "vae": "first_stage_model."},
    "sd2": {
        "unet": DENOISER,
        "vae": "first_stage_model.",
        "text_encoder": "cond_stage_model.model.",
    },
    "sdxl": {
        "unet": DENOISER,
        "vae": "first_stage_model.",
        "text_encoder_2": "conditioner.embedders.1.model.",
    },
    "sd3": {"transformer": DENOISER, "vae": "first_stage_model."},
    "flux": {"transformer": DENOISER, "vae": "vae."},
    "wan": {"transformer": DENOISER, "vae": "vae."},
}


def single_file(family, scheduler=None):
    """Without our metadata, as another tool would have written it."""
    models.save_pipeline(family, "pipeline", scheduler)
    convert("pipeline", "ours.safetensors", "--layout", "original")
    return save(load("ours.safetensors"), "single.safetensors")


def read_json(path):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize("family", FAMILIES)
def test_diffusers_own_converters_undo_our_single_file(family):
    tensors = load(single_file(family))
    for component, prefix in PLACES[family].items():
        model = models.pipeline(family)[component]
        theirs = from_original(model, under(prefix, tensors))
        if type(model) is transformers.CLIPTextModel:
            theirs = under("text_model.", theirs)
        assert_same(theirs, weights_of(model))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_single_file_becomes_a_pipeline_that_computes_the_same(family):
    options = ["--layout", "diffusers"] + ["--prediction", "epsilon"] * (family == "sd2")
    notes = convert(single_file(family), "back/", *options)["notes"]
    assert any(note.startswith("scheduler: assumed") for note in notes)
    assert any("lacks tokenizer" in note for note in notes)
    index = read_json("back/model_index.json")
    absent = {name: None for name, entry in index.items() if entry == [None, None]}
    pipeline = diffusers.DiffusionPipeline.from_pretrained("back", **absent)
    assert index["_class_name"] == read_json("pipeline/model_index.json")["_class_name"]
    for component, original in models.pipeline(family).items():
        loaded = getattr(pipeline, component)
        assert type(loaded) is type(original)
        assert_same(weights_of(loaded), weights_of(original))
        torch.testing.assert_close(output_of(loaded), output_of(original), atol=1e-4, rtol=1e-4)
    assert report("diff", "pipeline", "single.safetensors")["matches"]
    assert report("diff", "single.safetensors", "back")["matches"]

    convert("back", "again.safetensors", "--layout", "original")
    assert_same(load("again.safetensors"), load("single.safetensors"))


@pytest.mark.parametrize(
    "build",
    [
        lambda: models.unet(in_channels=9),
        lambda: models.unet(layers_per_block=1),
        lambda: models.sd3(),
        lambda: models.flux(guidance_embeds=False, num_layers=1, num_single_layers=2),
        lambda: models.wan(num_layers=2, in_channels=36, image_dim=32, added_kv_proj_dim=128),
        lambda: models.randomised(
            diffusers.WanVACETransformer3DModel(
                num_layers=4, num_attention_heads=1, text_dim=64, ffn_dim=64, vace_layers=[0, 2]
            )
        ),
    ],
    ids=["inpainting", "shallow", "sd3.0", "schnell", "image-to-video", "vace"],
)
def test_variants_of_a_denoiser_go_both_ways_alone(build):
    model = build()
    model.save_pretrained("model")
    convert("model", "ours.safetensors", "--layout", "original")
    tensors = {name.removeprefix(DENOISER): each for name, each in load("ours.safetensors").items()}
    assert_same(from_original(model, tensors), weights_of(model))
    convert(save(tensors, "single.safetensors"), "back/")
    assert_same(weights_of(type(model).from_pretrained("back")), weights_of(model))


def test_our_single_file_remembers_what_shapes_do_not_show():
    models.unet(attention_head_dim=2, norm_num_groups=8).save_pretrained("unet")
    convert("unet", "single.safetensors", "--layout", "original")
    assert not any("assumed" in note for note in convert("single.safetensors", "back/")["notes"])
    assert read_json("back/config.json") == read_json("unet/config.json")

    bare = save(load("single.safetensors"), "bare.safetensors")
    assert any("attention_head_dim = 8" in note for note in convert(bare, "guessed/")["notes"])
    convert(bare, "told/", "--like", "unet")
    assert read_json("told/config.json")["attention_head_dim"] == 2


def test_like_supplies_the_tokenizer_and_the_scheduler():
    single = single_file("sd1", diffusers.PNDMScheduler(skip_prk_steps=True, steps_offset=1))
    vocabulary = {"<|startoftext|>": 97, "<|endoftext|>": 98, "a</w>": 5}
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=77)
    like = diffusers.StableDiffusionPipeline.from_pretrained("pipeline", tokenizer=tokenizer)
    like.save_pretrained("like")
    notes = convert(single, "back/", "--like", "like")["notes"]
    assert not any("assumed" in note or "lacks" in note for note in notes)

    def picture(pipeline):
        generator = torch.Generator().manual_seed(0)
        return pipeline("a", num_inference_steps=2, generator=generator, output_type="pt").images

    loaded = diffusers.DiffusionPipeline.from_pretrained("back")
    assert isinstance(loaded.scheduler, diffusers.PNDMScheduler)
    torch.testing.assert_close(picture(loaded), picture(like), atol=1e-3, rtol=0)


def test_a_scheduler_keeps_its_infinity():
    single = single_file("sd1", diffusers.DPMSolverMultistepScheduler())
    for source, options in [("ours.safetensors", []), (single, ["--like", "pipeline"])]:
        convert(source, "back/", *options)
        assert read_json("back/scheduler/scheduler_config.json")["lambda_min_clipped"] == -torch.inf


def test_like_does_not_lead_out_of_its_folder():
    single = single_file("sd1")
    Path("private").write_text("secret")
    Path("like/tokenizer").mkdir(parents=True)
    Path("like/model_index.json").symlink_to("../pipeline/model_index.json")
    Path("like/tokenizer/vocab.txt").symlink_to("../../private")
    assert "outside the model's folder" in refused("convert", single, "back/", "--like", "like")


def test_v_prediction_travels_as_a_marker():
    scheduler = diffusers.DDIMScheduler(prediction_type="v_prediction", rescale_betas_zero_snr=True)
    single = single_file("sd1", scheduler)
    assert {"v_pred", "ztsnr"} <= load(single).keys()
    convert(single, "back/")
    config = read_json("back/scheduler/scheduler_config.json")
    assert (config["prediction_type"], config["rescale_betas_zero_snr"]) == ("v_prediction", True)


def test_one_component_comes_out_of_a_single_file():
    single = single_file("sdxl")
    convert(single, "encoder/", "--component", "text_encoder_2")
    loaded = transformers.CLIPTextModelWithProjection.from_pretrained("encoder")
    expected = output_of(models.pipeline("sdxl")["text_encoder_2"])
    torch.testing.assert_close(output_of(loaded), expected, atol=1e-4, rtol=1e-4)
    assert "it has unet, vae, text_encoder, text_encoder_2" in refused(
        "inspect", single, "--component", "refiner"
    )


def test_packed_rows_are_split_and_joined_without_requantizing():
    model = models.flux(num_layers=1, num_single_layers=1, attention_head_dim=128)
    model.save_pretrained("flux")
    convert("flux", "fused.gguf", "--type", "q4_k")
    result = convert("fused.gguf", "split.gguf", "--layout", "diffusers")
    assert result["max_error"] == 0
    fused, split = gguf_tensors("fused.gguf"), gguf_tensors("split.gguf")
    pieces = ["attn.to_q", "attn.to_k", "attn.to_v", "proj_mlp"]
    assert fused["single_blocks.0.linear1.weight"].tensor_type.name == "Q4_K"
    assert fused["single_blocks.0.linear1.weight"].data.tobytes() == b"".join(
        split[f"single_transformer_blocks.0.{piece}.weight"].data.tobytes() for piece in pieces
    )
    assert_same(load("split.gguf"), from_original(model, load("fused.gguf")))
    convert("split.gguf", "joined.gguf", "--layout", "original")
    assert dtypes("joined.gguf") == dtypes("fused.gguf")
    assert_same(load("joined.gguf"), load("fused.gguf"))


def test_pieces_of_different_types_need_a_type_to_be_joined():
    models.flux(num_layers=1, num_single_layers=1).save_pretrained("flux")
    convert("flux", "a.gguf", "--layout", "diffusers", "--type", "q4_0", "--rule", "to_v=q8_0")
    assert "--type" in refused("convert", "a.gguf", "b.gguf", "--layout", "original")
    convert("a.gguf", "b.gguf", "--layout", "original", "--type", "f32")
    run("diff", "a.gguf", "b.gguf")


def test_scaled_weights_keep_their_values_when_they_are_split():
    model = models.flux(num_layers=1, num_single_layers=1)
    model.save_pretrained("flux")
    convert("flux", "fused.safetensors", "--layout", "original")
    bare = save(load("fused.safetensors"), "bare.safetensors")
    convert(bare, "scaled.safetensors", "--type", "fp8_scaled")
    expected = from_original(model, read("scaled.safetensors", "--type", "f32"))
    assert_same(read("scaled.safetensors", "--layout", "diffusers", "--type", "f32"), expected)


def test_a_tensor_that_the_table_lacks_is_refused_by_name():
    tensors = weights_of(models.flux(num_layers=1, num_single_layers=1))
    source = save(tensors | {"extra.weight": randn(4, 4)}, "in.safetensors")
    error = refused("convert", source, "out.safetensors", "--layout", "original")
    assert "'extra.weight'" in error
    assert "--exclude" not in error
    convert(source, "out.safetensors", "--layout", "original", "--exclude", "extra.*")

    del tensors["transformer_blocks.0.attn.to_k.weight"]
    source = save(tensors, "in.safetensors")
    assert "to_k.weight', which is missing" in refused(
        "convert", source, "new.safetensors", "--layout", "original"
    )


def test_diff_finds_a_change_across_namings():
    models.flux(num_layers=1, num_single_layers=1).save_pretrained("flux")
    convert("flux", "single.safetensors", "--layout", "original")
    tensors = load("single.safetensors")
    tensors["double_blocks.0.img_attn.qkv.weight"][64] += 1
    result = report("diff", "flux", save(tensors, "changed.safetensors"), status=1)
    changed = [each["name"] for each in result["tensors"] if not each["identical"]]
    assert changed == ["transformer_blocks.0.attn.to_k.weight"]
    assert result["only_in_a"] == result["only_in_b"] == []


def test_a_unet_without_a_middle_does_not_get_one():
    model = models.unet(mid_block_type=None)
    convert(save(weights_of(model), "hub.pt"), "original.safetensors", "--layout", "original")
    convert("original.safetensors", "back/")
    assert torch.equal(output_of(type(model).from_pretrained("back")), output_of(model))


def test_a_folder_of_another_kind_is_refused_as_a_likeness():
    convert(models.save_pipeline("sdxl", "sdxl"), "sdxl.safetensors", "--layout", "original")
    options = ["--layout", "diffusers", "--like", models.save_pipeline("sd1", "sd1")]
    assert "another kind of model" in refused("convert", "sdxl.safetensors", "out/", *options)


@pytest.mark.parametrize("options", [["--for", "comfyui"], ["--component", "unet"]])
def test_a_denoiser_that_leaves_its_folder_takes_its_prediction_type_along(options):
    scheduler = diffusers.DDIMScheduler(prediction_type="v_prediction")
    convert(models.save_pipeline("sd1", "sd1", scheduler), "unet.gguf", *options)
    assert "v_pred" in tensors("unet.gguf")


@pytest.mark.parametrize("output", ["out/", "out.gguf"])
def test_a_layout_that_nobody_asked_for_drops_nothing(output):
    backbone = weights_of(models.t5(num_layers=1))
    weights = {f"backbone.{name}": each for name, each in backbone.items()}
    convert(save(weights | {"classifier.weight": torch.ones(2, 64)}, "in.pt"), output)
    assert set(tensors(output)) == {*weights, "classifier.weight"}
