"""Recognising families, what they keep in high precision, and describing new ones."""

import json
from pathlib import Path

import diffusers
import pytest
import torch
import transformers
from diffusers.loaders.single_file_utils import infer_diffusers_model_type

from support import models
from support.command import convert, dtypes, refused, report, run
from support.libraries import assert_same, gguf_fields, load, randn, save
from support.models import weights_of

NARROW = {"num_attention_heads": 2, "attention_head_dim": 32}
ONE_BLOCK = NARROW | {"num_layers": 1}
BUILDERS = {
    "sd1": models.unet,
    "sd2": models.sd2_unet,
    "sdxl": lambda: models.denoiser("sdxl"),
    "sdxl-refiner": lambda: models.sdxl_unet(
        projection_class_embeddings_input_dim=2560, transformer_layers_per_block=1
    ),
    "sd3": models.sd3,
    "flux": models.flux,
    "wan": models.wan,
    "hunyuan-video": lambda: diffusers.HunyuanVideoTransformer3DModel(
        **ONE_BLOCK, num_single_layers=1, text_embed_dim=64, rope_axes_dim=(8, 12, 12)
    ),
    "ltx-video": lambda: diffusers.LTXVideoTransformer3DModel(
        **ONE_BLOCK, cross_attention_dim=64, caption_channels=64
    ),
    "qwen-image": lambda: diffusers.QwenImageTransformer2DModel(
        **ONE_BLOCK, joint_attention_dim=64, axes_dims_rope=(8, 12, 12)
    ),
    "lumina2": lambda: diffusers.Lumina2Transformer2DModel(
        hidden_size=96, num_layers=1, num_attention_heads=1, num_kv_heads=1, cap_feat_dim=64
    ),
    "z-image": lambda: diffusers.ZImageTransformer2DModel(
        dim=128, n_layers=1, n_heads=1, n_kv_heads=1, cap_feat_dim=64
    ),
    "hidream": lambda: diffusers.HiDreamImageTransformer2DModel(
        **ONE_BLOCK, num_single_layers=1, patch_size=2, caption_channels=[64, 64], text_emb_dim=64
    ),
    "auraflow": lambda: diffusers.AuraFlowTransformer2DModel(
        **NARROW,
        num_mmdit_layers=1,
        num_single_dit_layers=1,
        joint_attention_dim=64,
        caption_projection_dim=64,
    ),
    "cosmos": lambda: diffusers.CosmosTransformer3DModel(
        **ONE_BLOCK, text_embed_dim=64, extra_pos_embed_type=None
    ),
    "sana": lambda: diffusers.SanaTransformer2DModel(
        **ONE_BLOCK,
        num_cross_attention_heads=2,
        cross_attention_head_dim=32,
        cross_attention_dim=64,
        caption_channels=64,
    ),
    "vae": models.vae,
    "wan-vae": models.wan_vae,
    "clip": models.clip,
    "t5": models.t5,
    "umt5": models.umt5,
    "llama": models.language_model,
    "qwen2": lambda: models.language_model(transformers.Qwen2ForCausalLM),
    "qwen3": lambda: models.language_model(transformers.Qwen3ForCausalLM),
}


def families_in(path, *options):
    return [
        (each["family"], each["naming"]) for each in report("inspect", path, *options)["recognised"]
    ]


@pytest.mark.parametrize("family", BUILDERS)
def test_each_family_is_known_by_names_and_shapes_alone(family):
    model = BUILDERS[family]()
    library = type(model).__module__.partition(".")[0]
    assert families_in(save(weights_of(model), "bare.safetensors")) == [(family, library)]


# Tensors of the original models: those by which diffusers and ComfyUI tell them, and their ends.
ORIGINALS = {
    ("hunyuan-video", "hunyuan-video"): [
        "txt_in.individual_token_refiner.blocks.0.adaLN_modulation.1.weight",
        "txt_in.individual_token_refiner.blocks.0.adaLN_modulation.1.bias",
        "double_blocks.0.img_attn_qkv.weight",
        "final_layer.linear.weight",
    ],
    ("ltx-video", "ltx-video"): [
        "adaln_single.emb.timestep_embedder.linear_2.weight",
        "patchify_proj.weight",
        "transformer_blocks.0.scale_shift_table",
        "transformer_blocks.27.scale_shift_table",
    ],
    ("lumina2", "lumina2"): [
        "cap_embedder.0.weight",
        "cap_embedder.1.weight",
        "context_refiner.0.attention.qkv.weight",
    ],
    ("auraflow", "auraflow"): [
        "double_layers.0.attn.w2q.weight",
        "double_layers.0.attn.w1q.weight",
        "double_layers.0.modX.1.weight",
        "cond_seq_linear.weight",
        "t_embedder.mlp.0.weight",
    ],
    ("sana", "sana"): [
        "blocks.0.cross_attn.q_linear.weight",
        "blocks.0.cross_attn.kv_linear.weight",
        "blocks.0.mlp.inverted_conv.conv.weight",
    ],
    ("z-image", None): [
        "cap_pad_token",
        "cap_embedder.1.weight",
        "context_refiner.0.attention.qkv.weight",
    ],
    ("cosmos", None): [
        "blocks.0.adaln_modulation_cross_attn.1.weight",
        "blocks.0.mlp.layer1.weight",
    ],
}


@pytest.mark.parametrize(("family", "in_diffusers"), ORIGINALS)
def test_original_names_are_known_under_any_prefix(family, in_diffusers):
    tensors = {name: randn(8, 8) for name in ORIGINALS[family, in_diffusers]}
    if in_diffusers:
        assert infer_diffusers_model_type(tensors) == in_diffusers
    for prefix in ["", "model.diffusion_model.", "net."]:
        path = save({prefix + name: each for name, each in tensors.items()}, "in.safetensors")
        assert families_in(path) == [(family, "original")]


def test_inspect_shows_the_components_of_a_checkpoint():
    convert(models.save_pipeline("sd3", "pipeline"), "single.safetensors", "--layout", "original")
    found = report("inspect", "single.safetensors")
    assert found["family"] == "sd3"
    assert {each["component"]: each["family"] for each in found["recognised"]} == {
        "transformer": "sd3",
        "vae": "vae",
        "text_encoder": "clip",
        "text_encoder_2": "clip",
        "text_encoder_3": "t5",
    }
    assert "SD3 (3.5 Medium)" in run("inspect", "single.safetensors").stdout


@pytest.mark.parametrize(
    "build",
    [
        lambda: diffusers.UNet2DModel(block_out_channels=(32, 32, 32, 32)),
        lambda: diffusers.VQModel(block_out_channels=(32,)),
        lambda: models.language_model(transformers.GemmaForCausalLM, num_hidden_layers=1),
    ],
    ids=["unconditional", "vq", "gemma"],
)
def test_a_lookalike_is_not_taken_for_a_family(build):
    build().save_pretrained("model")
    assert report("inspect", "model")["family"] is None


@pytest.mark.parametrize("family", list(BUILDERS)[:16])
def test_a_denoiser_s_first_and_last_layers_stay_in_floating_point(family):
    model = BUILDERS[family]()
    result = convert(
        save(weights_of(model), "in.safetensors"), "out.gguf", "--type", "q8_0", "--layout", "keep"
    )
    reasons = {each["name"]: each["reason"] for each in result["tensors"]}
    packed = [each["name"] for each in result["tensors"] if each["dtype"] == "Q8_0"]
    assert packed
    assert "sensitive" in reasons.values()
    for name in packed:
        assert isinstance(model.get_submodule(name.removesuffix(".weight")), torch.nn.Linear)
        assert any(word in name.split(".")[0] for word in ["block", "layers"]), name


def test_flux_gets_comfyui_s_mix_in_either_naming():
    models.flux(num_layers=1, num_single_layers=1, attention_head_dim=128).save_pretrained("flux")
    convert("flux", "fused.gguf", "--type", "q4_k_m")
    convert("flux", "split.gguf", "--type", "q4_k_m", "--layout", "diffusers")
    fused = dtypes("fused.gguf")
    assert fused["double_blocks.0.txt_attn.qkv.weight"] == "Q5_K"
    assert fused["double_blocks.0.img_mlp.2.weight"] == "Q4_K"
    assert fused["single_blocks.0.linear1.weight"] == "Q4_K"
    assert fused["final_layer.linear.weight"] == fused["time_in.out_layer.weight"] == "F16"
    run("diff", "fused.gguf", "split.gguf")

    convert("flux", "ruled.gguf", "--type", "q4_k_m", "--rule", "^time_in=q8_0")
    assert dtypes("ruled.gguf")["time_in.out_layer.weight"] == "Q8_0"


TOY = {
    "name": "toy",
    "title": "Toy",
    "signs": {"original": ["stem.weight"], "diffusers": ["embedder.weight"]},
    "sensitive": ["stem.*"],
    "roles": {"down": ["*.mlp.weight"]},
    "mixes": {"Q4_K_M": {"down": "=block == 0 and 'Q8_0'"}},
    "names": [
        ["stem", "embedder"],
        ["layer.{n}", "blocks.{n}", [["kv", ["to_k", "to_v"]], "mlp"]],
    ],
}


def toy_model():
    shapes = {"stem": 8, "layer.0.kv": 16, "layer.0.mlp": 8, "layer.10.kv": 16, "layer.10.mlp": 8}
    tensors = {f"{name}.weight": randn(rows, 256, seed=len(name)) for name, rows in shapes.items()}
    return save(tensors, "toy.safetensors")


def described(description):
    Path("family.json").write_text(json.dumps(description))
    return "--family", "family.json"


def test_an_unknown_family_converts_by_the_general_rules_and_says_so():
    notes = convert(toy_model(), "out.gguf", "--type", "q4_k_m")["notes"]
    assert any("family is not known" in note for note in notes)
    types = dtypes("out.gguf")
    assert types.pop("stem.weight") == "F16"
    assert set(types.values()) == {"Q4_K"}
    assert "--family" in refused("convert", "toy.safetensors", "x.gguf", "--layout", "diffusers")


def test_a_user_describes_a_family_in_json():
    source, family = toy_model(), described(TOY)
    assert families_in(source, *family) == [("toy", "original")]
    convert(source, "out.gguf", "--type", "q4_k_m", *family)
    types = dtypes("out.gguf")
    assert [types[f"{name}.weight"] for name in ["stem", "layer.0.mlp", "layer.10.mlp"]] == [
        "F16",
        "Q8_0",
        "Q4_K",
    ]
    assert gguf_fields("out.gguf")["general.architecture"] == "toy"

    convert(source, "split.safetensors", "--layout", "diffusers", *family)
    assert torch.equal(
        load("split.safetensors")["blocks.10.to_v.weight"], load(source)["layer.10.kv.weight"][8:]
    )
    convert("split.safetensors", "back.safetensors", "--layout", "original", *family)
    assert_same(load("back.safetensors"), load(source))
    run("diff", source, "split.safetensors", *family)


def test_a_user_s_family_can_extend_a_built_in_one():
    models.flux(num_layers=1, num_single_layers=1).save_pretrained("flux")
    signs = {"original": ["img_in.weight"], "diffusers": ["x_embedder.weight"]}
    family = described({"name": "mine", "extends": "flux", "signs": signs, "f32": ["*.linear2.*"]})
    convert("flux", "out.gguf", "--type", "q8_0", *family)
    assert dtypes("out.gguf")["single_blocks.0.linear2.weight"] == "F32"
    assert gguf_fields("out.gguf")["general.architecture"] == "flux"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sensitve": []}, "'sensitve' is no field"),
        ({"sensitive": "stem.*"}, "must be a JSON array"),
        ({"extends": "fluxx"}, "fluxx"),
        ({"signs": {}}, "no signs"),
        ({"names": [["a.{n}", "b"]]}, "same indices"),
        ({"names": [["a", "b", "nowhere"]]}, "no group"),
        ({"names": [["a", "b", "g"]], "groups": {"g": [["a", "b", "g"]]}}, "contains itself"),
        ({"variant": "=1 +"}, "1 +"),
        ({"roles": {"valu": ["*"]}}, "'valu' is no role"),
        ({"mixes": {"Q4_K_MM": {}}}, "Q4_K_MM"),
        ({"mixes": {"Q4_K_M": {"down": "Q9_K"}}}, "Q9_K"),
    ],
)
def test_a_faulty_description_is_refused_with_its_name_and_the_cause(change, message):
    error = refused("inspect", toy_model(), *described(TOY | change))
    assert "family.json" in error
    assert message in error
