"""The lora commands write only names that the dialect's program loads.

diffusers judges its own files. The keys expected for ComfyUI are those that its version 0.33 maps.
"""

import copy
import re

import diffusers
import peft
import pytest
import torch
import transformers

from support import models
from support.adapters import assert_same_change, layers_of, merged, merged_by_peft, pair, with_peft
from support.command import refused, report, run
from support.libraries import load, randn, relative_error, save
from support.models import weights_of

NARROW = {"num_layers": 1, "num_attention_heads": 2, "attention_head_dim": 32}
RELATIVES = {
    "flux2": lambda: diffusers.Flux2Transformer2DModel(
        **NARROW, num_single_layers=1, joint_attention_dim=64, axes_dims_rope=(8, 8, 8, 8)
    ),
    "chroma": lambda: diffusers.ChromaTransformer2DModel(
        **NARROW,
        num_single_layers=1,
        joint_attention_dim=64,
        axes_dims_rope=(4, 14, 14),
        approximator_hidden_dim=32,
        approximator_layers=1,
    ),
    "z-image": lambda: diffusers.ZImageTransformer2DModel(
        dim=128, n_layers=1, n_refiner_layers=1, n_heads=1, n_kv_heads=1, cap_feat_dim=64
    ),
    "krea2": lambda: diffusers.Krea2Transformer2DModel(
        **NARROW,
        num_key_value_heads=1,
        intermediate_size=128,
        text_hidden_dim=64,
        text_num_attention_heads=2,
        text_num_key_value_heads=2,
        text_intermediate_size=128,
        axes_dims_rope=(8, 12, 12),
    ),
}


def modules_in(path):
    return {re.sub(r"\.(lora_\w+\.weight|alpha|dora_scale)$", "", key) for key in load(path)}


def lora_of(modules, path="in.safetensors"):
    tensors = {}
    for seed, (stem, shape) in enumerate(modules.items()):
        tensors |= pair(stem, *shape, rank=1, seed=seed)[0]
    return save(tensors, path)


def converting(source, dialect, *options, output="out.safetensors"):
    return ["lora", "convert", source, output, "--force", "--dialect", dialect, *options]


def adapted_relative(family):
    model = models.randomised(RELATIVES[family]())
    adapted = with_peft(model, peft.LoraConfig(r=2, lora_alpha=3, target_modules=layers_of(model)))
    adapted.save_pretrained("adapter")
    return model, merged_by_peft(adapted)


def fused(model, tensors):
    model = copy.deepcopy(model)
    model.load_lora_adapter(tensors)
    model.fuse_lora()
    model.unload_lora()
    return weights_of(model)


@pytest.mark.parametrize("family", RELATIVES)
def test_diffusers_loads_every_layer_that_came_back_from_kohya(family):
    model, expected = adapted_relative(family)
    assert report(*converting("adapter", "kohya", output="kohya.safetensors"))["family"] == family
    run(*converting("kohya.safetensors", "diffusers"))
    assert_same_change(fused(model, load("out.safetensors")), expected, weights_of(model))
    if family != "krea2":
        base = weights_of(model)
        assert_same_change(merged(base, "kohya.safetensors"), expected, base)


@pytest.mark.parametrize(
    ("family", "pipeline"), [("flux2", "Flux2Pipeline"), ("krea2", "Krea2Pipeline")]
)
def test_diffusers_converter_takes_our_original_names_for_the_same_layers(family, pipeline):
    model = models.randomised(RELATIVES[family]())
    layers = [name for name in layers_of(model) if "blocks" in name]
    adapted = with_peft(model, peft.LoraConfig(r=2, lora_alpha=2, target_modules=layers))
    adapted.save_pretrained("adapter")
    run(*converting("adapter", "comfyui"))
    ours = {
        key.replace("lora_down", "lora_A").replace("lora_up", "lora_B"): each
        for key, each in load("out.safetensors").items()
        if not key.endswith(".alpha")
    }
    theirs = getattr(diffusers, pipeline).lora_state_dict(ours)
    base, expected = weights_of(model), merged_by_peft(adapted)
    for layer in layers:
        down, up = (theirs[f"transformer.{layer}.lora_{factor}.weight"] for factor in "AB")
        change = expected[f"{layer}.weight"] - base[f"{layer}.weight"]
        assert relative_error(up @ down, change) < 1e-4, layer


@pytest.mark.parametrize(
    ("original", "shape", "in_diffusers"),
    [
        ("single_blocks_0_linear1", (72, 8), "single_transformer_blocks.0.attn.to_qkv_mlp_proj"),
        ("single_blocks_0_linear2", (8, 32), "single_transformer_blocks.0.attn.to_out"),
        ("single_blocks_0_linear2", (8, 40), "single_transformer_blocks.0.proj_out"),
        ("double_blocks_0_img_mlp_2", (8, 24), "transformer_blocks.0.ff.linear_out"),
        ("double_blocks_0_img_mlp_2", (8, 32), "transformer_blocks.0.ff.net.2"),
    ],
)
def test_proportions_tell_flux_2_from_flux_1_where_names_do_not(original, shape, in_diffusers):
    run(*converting(lora_of({f"lora_unet_{original}": shape}), "diffusers"))
    assert modules_in("out.safetensors") == {f"transformer.{in_diffusers}"}


def test_layers_that_comfyui_misses_in_diffusers_names_get_their_original_ones():
    """ComfyUI maps Z-Image's split attention in every stack but Omni's `siglip_refiner`."""
    stacks, layers = ("layers", "siglip_refiner"), ("to_q", "to_k", "to_v", "to_out.0")
    modules = [f"transformer.{stack}.0.attention.{layer}" for stack in stacks for layer in layers]
    run(*converting(lora_of(dict.fromkeys(modules, (8, 8))), "comfyui"))
    assert modules_in("out.safetensors") == {
        f"diffusion_model.{stack}.0.attention.{layer}"
        for stack in stacks
        for layer in ("qkv", "out")
    }


TENCENT = {
    "diffusion_model.double_blocks.0.img_attn_qkv": (24, 8),
    "diffusion_model.double_blocks.0.img_mlp.fc1": (32, 8),
    "diffusion_model.double_blocks.0.img_mod.linear": (48, 8),
}
Z_IMAGE = {
    "transformer.layers.0.attention.to_k": (8, 8),
    "transformer.layers.0.attention.to_out.0": (8, 8),
}
AURAFLOW = {"transformer.joint_transformer_blocks.0.attn.to_q": (8, 8)}
ATTENTION_ONLY = {"transformer.transformer_blocks.0.attn.to_q": (3072, 3072)}
ANIMA = {"transformer.transformer_blocks.0.attn2.to_k": (2048, 1024)}
QWEN_3 = {"text_encoder.model.layers.0.self_attn.q_proj": (8, 8)}
WAN_WITH_UMT5 = {
    "transformer.blocks.0.attn1.to_q": (8, 8),
    "text_encoder.encoder.block.0.layer.0.SelfAttention.q": (8, 8),
}


@pytest.mark.parametrize(
    ("modules", "dialect", "expected"),
    [
        (
            TENCENT,
            "kohya",
            {f"lora_unet_double_blocks_0_img_{each}" for each in ("attn_qkv", "mlp_0", "mod_lin")},
        ),
        (Z_IMAGE, "kohya", {f"lora_unet_layers_0_attention_{each}" for each in ("qkv", "out")}),
        (Z_IMAGE, "comfyui", {name.replace("transformer", "diffusion_model") for name in Z_IMAGE}),
        (AURAFLOW, "comfyui", set(AURAFLOW)),
        (AURAFLOW, "kohya", {"lora_unet_double_layers_0_attn_w2q"}),
        (ATTENTION_ONLY, "comfyui", set(ATTENTION_ONLY)),
        (
            {"transformer.transformer_blocks.0.attn2.to_k": (2048, 2048)},
            "kohya",
            {"lora_unet_transformer_blocks_0_attn2_to_k"},
        ),
        (QWEN_3, "kohya", {"lora_te_layers_0_self_attn_q_proj"}),
        (QWEN_3, "comfyui", {"text_encoders.transformer.model.layers.0.self_attn.q_proj"}),
        (
            WAN_WITH_UMT5,
            "kohya",
            {
                "lora_unet_blocks_0_self_attn_q",
                "text_encoders.transformer.encoder.block.0.layer.0.SelfAttention.q",
            },
        ),
    ],
)
def test_comfyui_gets_keys_that_it_maps(modules, dialect, expected):
    run(*converting(lora_of(modules), dialect))
    assert modules_in("out.safetensors") == expected


FLUX_WITH_T5 = {
    "lora_unet_single_blocks_0_linear2": (8, 40),
    "lora_te3_encoder_block_0_layer_0_SelfAttention_q": (8, 8),
}
FLUX_1_OR_2 = {
    "diffusion_model.double_blocks.0.img_attn.proj": (8, 8),
    "diffusion_model.time_in.out_layer": (8, 8),
}


@pytest.mark.parametrize(
    ("modules", "dialect", "reason"),
    [
        (ATTENTION_ONLY, "kohya", "--base"),
        ({"base_model.model.layers.0.attn.to_k": (768, 2304)}, "comfyui", "--base"),
        ({"diffusion_model.blocks.0.mlp.fc1": (8, 8)}, "diffusers", "--base"),
        ({"diffusion_model.single_blocks.0.linear1": (88, 8)}, "diffusers", "--base"),
        (FLUX_1_OR_2, "diffusers", "time_in.out_layer"),
        (FLUX_WITH_T5, "diffusers", "no text encoder but CLIP"),
    ],
)
def test_names_that_the_program_may_lack_are_refused(modules, dialect, reason):
    source = lora_of(modules)
    assert reason in refused(*converting(source, dialect, "--lora-alpha", 1))
    assert reason in refused(
        "lora", "resize", source, "o.pt", "--rank", 1, "--dialect", dialect, "--lora-alpha", 1
    )


@pytest.mark.parametrize(
    "modules",
    [
        TENCENT,
        {"lora_unet_layers_0_attention_to_k": (8, 8)},
        {"lora_transformer_transformer_blocks_0_attn1_to_q": (8, 8)},
        {"unet.down_blocks.0.2.attention.to_q": (8, 8)},
        ANIMA | {"text_conditioner.blocks.0.self_attn.q_proj": (8, 8)},
    ],
)
def test_an_adapter_keeps_its_keys_unless_a_dialect_is_asked_for(modules):
    run("lora", "resize", lora_of(modules), "out.safetensors", "--rank", 1)
    assert modules_in("out.safetensors") == set(modules)


def test_a_dora_that_cannot_be_fused_stays_in_its_own_keys():
    stems = [f"lora_transformer_single_transformer_blocks_0_attn_to_{each}" for each in "qkv"]
    lora = load(lora_of(dict.fromkeys(stems, (8, 8))))
    lora |= {f"{stem}.dora_scale": randn(1, 8) for stem in stems}
    run(*converting(save(lora, "dora.safetensors"), "kohya"))
    assert modules_in("out.safetensors") == set(stems)


def test_a_base_of_no_known_family_vouches_only_for_the_program_that_loads_it():
    name = "blocks.0.attn1.odd_layer"
    in_comfyui = save({f"model.diffusion_model.{name}.weight": randn(8, 8)}, "comfyui.safetensors")
    in_diffusers = {f"{name}.weight": randn(8, 8), "blocks.0.attn1.to_q.weight": randn(8, 8)}
    in_diffusers = save(in_diffusers, "diffusers.safetensors")
    flat = lora_of({"lora_unet_" + name.replace(".", "_"): (8, 8)}, "flat.safetensors")
    dotted = lora_of({f"transformer.{name}": (8, 8)})

    for source in (flat, dotted):
        run(*converting(source, "comfyui", "--base", in_comfyui))
        assert modules_in("out.safetensors") == {f"diffusion_model.{name}"}
        run(*converting(source, "diffusers", "--base", in_diffusers))
        assert modules_in("out.safetensors") == {f"transformer.{name}"}
    assert "not known" in refused(*converting(flat, "diffusers", "--base", in_comfyui))
    assert "not known" in refused(*converting(dotted, "comfyui", "--base", in_diffusers))


def test_extracting_from_diffusers_names_writes_each_dialect_in_its_own_naming():
    model = models.randomised(diffusers.CosmosTransformer3DModel(**NARROW, text_embed_dim=64))
    tuned = merged_by_peft(with_peft(model, peft.LoraConfig(r=2, target_modules=["to_q"])))
    files = [save(weights_of(model), "base.pt"), save(tuned, "tuned.pt"), "out.safetensors"]
    run("lora", "extract", *files)
    assert "lora_unet_blocks_block0_blocks_0_block_attn_to_q_0.alpha" in load("out.safetensors")
    run("lora", "extract", *files, "--dialect", "diffusers", "--force")
    assert_same_change(fused(model, load("out.safetensors")), tuned, weights_of(model), 1e-3)


@pytest.mark.parametrize("dialect", ["comfyui", "kohya"])
def test_a_control_lora_replaces_norms_and_widens_in_comfyuis_spelling(dialect):
    norm = "single_blocks.0.norm.key_norm"
    lora = pair("img_in", 64, 128)[0] | {f"{norm}.scale": randn(32)}
    run(*converting(save(lora, "control.safetensors"), dialect))
    written = load("out.safetensors")
    stems = ("diffusion_model.img_in", f"diffusion_model.{norm}")
    if dialect == "kohya":
        stems = ("lora_unet_img_in", "lora_unet_" + norm.replace(".", "_"))
    assert written[f"{stems[0]}.reshape_weight"].tolist() == [64, 128]
    assert torch.equal(written[f"{stems[1]}.set_weight"], randn(32))


def test_a_replacement_that_the_program_would_mishandle_is_refused():
    stem = "diffusion_model.blocks.0.self_attn"
    lora = pair(f"{stem}.q", 8, 8)[0]
    source = save(lora | {f"{stem}.q.set_weight": randn(8, 8)}, "layer.safetensors")
    assert "adds no factors" in refused(*converting(source, "kohya"))
    source = save(lora | {f"{stem}.norm_q.set_weight": randn(8)}, "norm.safetensors")
    assert "cannot replace" in refused(*converting(source, "diffusers"))


def test_a_parameter_has_comfyuis_key_even_among_kohyas():
    lora = pair("diffusion_model.blocks.0.self_attn.q", 8, 8)[0]
    lora["diffusion_model.blocks.0.diff_m"] = randn(1, 6, 8)
    run(*converting(save(lora, "in.safetensors"), "kohya"))
    expected = {"lora_unet_blocks_0_self_attn_q", "diffusion_model.blocks.0.modulation.diff"}
    assert modules_in("out.safetensors") == expected


@pytest.mark.parametrize("dialect", ["comfyui", "kohya"])
def test_a_language_models_adapter_comes_back_to_peft(dialect):
    model = models.language_model(transformers.Qwen3ForCausalLM)
    adapted = with_peft(model, peft.LoraConfig(r=2, target_modules=["q_proj", "down_proj"]))
    adapted.save_pretrained("adapter")
    run(*converting("adapter", dialect))
    run("lora", "convert", "out.safetensors", "again/")
    again = peft.PeftModel.from_pretrained(copy.deepcopy(model), "again")
    base, expected = weights_of(model), merged_by_peft(adapted)
    assert_same_change(merged_by_peft(again), expected, base)
    assert_same_change(merged(base, "out.safetensors"), expected, base)


def test_a_model_with_flux_s_blocks_gets_neither_its_names_nor_its_config():
    shapes = {"double_blocks.0.img_attn.qkv.weight": (24, 8), "time_in.in_layer.weight": (8, 8)}
    shapes |= {"img_in.weight": (8, 64), "final_layer.linear.weight": (64, 8)}
    source = save({name: randn(*shape) for name, shape in shapes.items()}, "in.safetensors")
    assert report("inspect", source)["family"] is None
    refused("convert", source, "out/", "--layout", "diffusers")


def test_a_language_model_inside_an_image_model_is_not_cut_out_of_it():
    text = weights_of(models.language_model(transformers.Qwen3ForCausalLM))
    tensors = {name.replace("model.", "model.language_model."): each for name, each in text.items()}
    del tensors["lm_head.weight"]
    assert report("inspect", save(tensors, "text.safetensors"))["family"] == "qwen3"
    source = save(tensors | {"model.final_layer2.linear.weight": randn(8, 64)}, "in.safetensors")
    assert report("inspect", source)["family"] is None
    refused("convert", source, "out.gguf", "--for", "comfyui")
