"""load_model, judged by the models' outputs."""

from pathlib import Path

import diffusers
import pytest
import torch
import transformers

import weightcast
from support import models
from support.adapters import mixed_config, with_peft
from support.command import convert, download
from support.libraries import assert_same, randn, relative_error, save
from support.models import output_of, weights_of
from weightcast.torch import PackedTensor


def held_bytes(model):
    return sum(getattr(each, "blocks", each).nbytes for each in model.parameters())


def test_a_small_flux_runs_packed_in_about_the_size_of_its_file():
    model = models.flux(num_layers=2, num_single_layers=2, num_attention_heads=8)
    model.save_pretrained("flux")
    convert("flux", "flux.gguf", "--type", "q4_k_m", "--for", "comfyui")
    kind = diffusers.FluxTransformer2DModel
    packed = weightcast.load_model(kind, "flux.gguf", packed=True)
    assert torch.equal(output_of(packed), output_of(weightcast.load_model(kind, "flux.gguf")))
    assert relative_error(output_of(packed), output_of(model)) < 0.12
    narrow = weightcast.load_model(kind, "flux.gguf", packed=True, dtype=torch.bfloat16)
    assert (narrow.dtype, narrow.training) == (torch.bfloat16, False)
    assert held_bytes(narrow) == pytest.approx(Path("flux.gguf").stat().st_size, rel=0.05)


def test_flan_t5_small_translates_packed_in_about_the_size_of_its_file():
    folder = download("google/flan-t5-small", "tokenizer.json", "tokenizer_config.json")
    convert(folder, "t5.gguf", "--type", "q8_0")
    model = weightcast.load_model(transformers.AutoModelForSeq2SeqLM, "t5.gguf", packed=True)
    assert isinstance(model.shared.weight, PackedTensor)
    assert held_bytes(model) == pytest.approx(Path("t5.gguf").stat().st_size, rel=0.05)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer("translate English to German: The house is wonderful.", return_tensors="pt")
    answer = model.generate(**prompt, max_new_tokens=12)
    assert tokenizer.decode(answer[0], skip_special_tokens=True).startswith("Das Haus ist")


def test_each_class_finds_its_component_in_a_checkpoint():
    convert(models.save_pipeline("sdxl", "sdxl"), "sdxl.safetensors", "--layout", "original")
    sources = ["sdxl.safetensors", weightcast.open("sdxl.safetensors"), weightcast.open("sdxl")]
    for name, expected in models.pipeline("sdxl").items():
        for source in sources:
            actual = weightcast.load_model(type(expected), source)
            assert torch.equal(output_of(actual), output_of(expected)), name
    vae = weightcast.load(sources[2], "torch", component="vae")
    assert_same(vae, weightcast.load("sdxl", "torch", component="vae"))
    with pytest.raises(weightcast.UsageError, match="no component 'vea'; it has text_encoder"):
        weightcast.load_model(diffusers.AutoencoderKL, sources[2], subfolder="vea")
    with pytest.raises(weightcast.UsageError, match="subfolder="):
        weightcast.load_model(transformers.AutoModel, "sdxl")


def test_a_bare_file_takes_a_config_a_variant_and_loras():
    model = models.wan(num_layers=1, attention_head_dim=32, num_attention_heads=2)
    adapted = with_peft(model, mixed_config(model))
    adapted.save_pretrained("adapter")
    model.save_pretrained("wan", variant="mine")
    convert(save(weights_of(model), "hub.pt"), "wan.safetensors", "--layout", "original")
    expected = output_of(adapted.base_model.model)
    for source, options in [("wan.safetensors", {"config": "wan"}), ("wan", {"variant": "mine"})]:
        ours = weightcast.load_model(type(model), source, loras="adapter", **options)
        assert relative_error(output_of(ours), expected) < 1e-4
    narrow = weightcast.load_model(type(model), "wan", variant="mine", dtype="bf16")
    theirs = type(model).from_pretrained("wan", variant="mine", torch_dtype=torch.bfloat16)
    assert_same(narrow.state_dict(), theirs.state_dict())


def test_a_language_model_keeps_its_ties_and_its_computed_buffers():
    model = models.language_model(num_hidden_layers=2, tie_word_embeddings=True)
    model.save_pretrained("model")
    convert("model", "model.gguf")
    ours = weightcast.load_model(transformers.AutoModelForCausalLM, "model.gguf")
    assert ours.lm_head.weight is ours.model.embed_tokens.weight
    assert torch.equal(output_of(ours), output_of(model))
    with pytest.raises(weightcast.UsageError, match=r"lacks 'model\.layers\.1\.mlp"):
        weightcast.load_model(type(model), "model", exclude="*.1.mlp.*")


def test_transformers_takes_our_tensors_without_a_copy(monkeypatch):
    models.language_model(num_hidden_layers=1).save_pretrained("model")
    allocate, addresses = weightcast.arrays.allocate, set()

    def recorded(size):
        data = allocate(size)
        addresses.add(data.ctypes.data)
        return data

    monkeypatch.setattr(weightcast.arrays, "allocate", recorded)
    ours = weightcast.load_model(transformers.LlamaForCausalLM, "model", dtype=torch.float16)
    assert {each.data_ptr() for each in ours.parameters()} == addresses


def warnings_in(caplog):
    return [
        each.message
        for each in caplog.records
        if each.name == "weightcast" and each.levelname == "WARNING"
    ]


@pytest.mark.parametrize("name", ["vae", "ddpm"])
def test_attention_blocks_may_have_the_names_of_early_diffusers(name, caplog):
    blocks = {"block_out_channels": (8,), "norm_num_groups": 4, "layers_per_block": 1}
    if name == "vae":
        model = diffusers.AutoencoderKL(**blocks)
    else:
        kinds = {"down_block_types": ["AttnDownBlock2D"], "up_block_types": ["AttnUpBlock2D"]}
        model = diffusers.UNet2DModel(**blocks, **kinds)
    models.randomised(model).save_pretrained("old")
    weights = weights_of(model)
    for new, old in {
        "to_q": "query",
        "to_k": "key",
        "to_v": "value",
        "to_out.0": "proj_attn",
    }.items():
        weights = {name.replace(new, old): each for name, each in weights.items()}
    save(weights, "old/diffusion_pytorch_model.safetensors")
    theirs = type(model).from_pretrained("old")
    assert_same(weightcast.load_model(type(model), "old").state_dict(), theirs.state_dict())
    assert warnings_in(caplog) == []


def test_a_wrong_class_or_config_is_refused_before_it_takes_memory(caplog):
    small = {"n_embd": 8, "n_layer": 1, "n_head": 1, "vocab_size": 16}
    transformers.GPT2LMHeadModel(transformers.GPT2Config(**small)).save_pretrained("gpt2")
    with pytest.raises(weightcast.UsageError, match="check the class"):
        weightcast.load_model(transformers.BertModel, "gpt2")
    assert warnings_in(caplog) == ["BertModel is for bert, and the config is of gpt2"]
    with pytest.raises(weightcast.UsageError, match="no model of the type 'gpt2'"):
        weightcast.load_model(transformers.AutoModelForSeq2SeqLM, "gpt2")
    narrow = transformers.GPT2Config(**small | {"n_embd": 4})
    with pytest.raises(
        weightcast.UsageError, match=r"has the shape \[12\], and the source's has \[24\]"
    ):
        weightcast.load_model(transformers.GPT2LMHeadModel, "gpt2", config=narrow)


def test_one_tower_takes_its_own_part_of_the_config():
    size = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    config = transformers.CLIPConfig(text_config=size, vision_config=size)
    transformers.CLIPModel(config).save_pretrained("clip")
    theirs = transformers.CLIPVisionModel.from_pretrained("clip")
    ours = weightcast.load_model(type(theirs), "clip", layout="keep")
    assert ours.config.num_attention_heads == 2
    assert_same(ours.state_dict(), theirs.state_dict())


def test_a_config_folder_brings_its_generation_config():
    model = models.language_model(num_hidden_layers=1)
    model.generation_config.eos_token_id = [2, 7]
    model.save_pretrained("deep/er/model")
    weightcast.save(model.state_dict(), "bare.gguf", config=model.config)
    for source, options in [
        ("bare.gguf", {"config": "deep/er/model"}),
        ("deep", {"subfolder": "er/model"}),
    ]:
        ours = weightcast.load_model(type(model), source, **options)
        assert ours.generation_config.eos_token_id == [2, 7]


def test_a_guessed_config_is_a_warning(caplog):
    model = models.pipeline("sd1")["unet"]
    path = save(weights_of(model), "bare.safetensors")
    weightcast.load_model(type(model), path, config=model.config)
    assert warnings_in(caplog) == []
    weightcast.load_model(type(model), path)
    (warning,) = warnings_in(caplog)
    assert "assumed attention_head_dim = 8" in warning


def test_only_weights_that_were_unpacked_are_warned_of(caplog):
    whole = models.t5(transformers.T5ForConditionalGeneration, num_layers=1)
    weightcast.save(whole.state_dict(), "t5.gguf", config=whole.config, type="q8_0")
    weightcast.load_model(transformers.T5EncoderModel, "t5.gguf", packed=True)
    assert warnings_in(caplog) == []
    size = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "vocab_size": 64}
    config = transformers.MixtralConfig(**size, num_local_experts=2)
    transformers.MixtralForCausalLM(config).save_pretrained("experts")
    weightcast.load_model(transformers.MixtralForCausalLM, "experts", dtype="q8_0", packed=True)
    assert "experts.gate_up_proj" in warnings_in(caplog)[0]


def test_a_relative_of_a_family_keeps_its_own_config(caplog):
    kind = diffusers.AsymmetricAutoencoderKL
    widths = {"down_block_out_channels": (8,), "up_block_out_channels": (8,)}
    model = models.randomised(kind(**widths, norm_num_groups=4, scaling_factor=0.5))
    model.save_pretrained("pipeline/vae")
    Path("pipeline/model_index.json").write_text(f'{{"vae": ["diffusers", "{kind.__name__}"]}}')
    convert("pipeline/vae", "copy/", "--layout", "diffusers")
    loaded = [weightcast.load_model(kind, source) for source in ("pipeline/vae", "pipeline")]
    picture = randn(1, 3, 8, 8)
    for each in (*loaded, kind.from_pretrained("copy")):
        assert each.config.scaling_factor == 0.5
        assert torch.equal(each(picture).sample, model(picture).sample)
    assert warnings_in(caplog) == []


def test_a_bare_file_takes_a_given_config_or_the_one_that_its_shapes_show():
    kind = diffusers.QwenImageTransformer2DModel
    size = {"attention_head_dim": 16, "num_attention_heads": 2, "axes_dims_rope": (4, 6, 6)}
    model = models.randomised(kind(num_layers=1, joint_attention_dim=16, **size))
    model.save_pretrained("folder")
    path = save(weights_of(model), "bare.safetensors")
    convert(path, "copy/", "--layout", "diffusers", "--like", "folder")
    for each in (weightcast.load_model(kind, path, config="folder"), kind.from_pretrained("copy")):
        assert_same(each.state_dict(), model.state_dict())
    assert tuple(weightcast.load_model(kind, path).config.axes_dims_rope) == (4, 6, 6)


def test_mt5_does_not_become_t5_in_a_gguf():
    model = models.t5(transformers.MT5ForConditionalGeneration, num_layers=1)
    model.save_pretrained("mt5")
    convert("mt5", "mt5.gguf")
    ours = weightcast.load_model(transformers.AutoModelForSeq2SeqLM, "mt5.gguf")
    assert type(ours) is type(model)
    tokens = dict.fromkeys(["input_ids", "decoder_input_ids"], torch.tensor([[3, 4]]))
    assert torch.equal(ours(**tokens).logits, model(**tokens).logits)


def test_an_auto_class_picks_among_several_by_the_config():
    config = transformers.FunnelConfig(block_sizes=[1], d_model=8, n_head=1, d_head=8, d_inner=8)
    transformers.FunnelBaseModel(config).save_pretrained("funnel")
    ours = weightcast.load_model(transformers.AutoModel, "funnel")
    assert type(ours) is transformers.FunnelBaseModel


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_may_be_saved_as_windows_does_but_must_be_json(encoding):
    model = models.language_model(num_hidden_layers=1, rms_norm_eps=0.5)
    path = Path("mine.json")
    path.write_text(model.config.to_json_string(), encoding, newline="\r\n")
    ours = weightcast.load_model(type(model), model.state_dict(), config=path)
    assert torch.equal(output_of(ours), output_of(model))
    path.write_text("{,}", encoding)
    with pytest.raises(weightcast.FormatError, match=r"mine\.json: invalid JSON"):
        weightcast.load_model(type(model), model.state_dict(), config=path)


def test_a_config_with_too_few_blocks_is_refused():
    flux = models.flux(num_layers=2, num_single_layers=1)
    shallow = dict(flux.config) | {"num_layers": 1}
    with pytest.raises(weightcast.UsageError, match=r"no place for 'transformer_blocks\.1\."):
        weightcast.load_model(type(flux), weights_of(flux), config=shallow)

    llama = models.language_model(num_hidden_layers=2)
    shallow = llama.config.to_dict() | {"num_hidden_layers": 1}
    with pytest.raises(weightcast.UsageError, match=r"no place for 'model\.layers\.1\."):
        weightcast.load_model(type(llama), weights_of(llama), config=shallow)
    cut = weightcast.load_model(
        type(llama), weights_of(llama), config=shallow, exclude=["model.layers.1.*"]
    )
    assert len(cut.model.layers) == 1


def test_a_misfit_is_named_where_transformers_lists_no_shapes(monkeypatch):
    llama = models.language_model(num_hidden_layers=1)
    found = {"mismatched_keys": ["lm_head.weight"]}
    monkeypatch.setattr(type(llama), "from_pretrained", lambda *_, **__: (llama, found))
    with pytest.raises(weightcast.UsageError, match=r"lm_head\.weight has another shape"):
        weightcast.load_model(type(llama), weights_of(llama), config=llama.config)


def test_codes_are_not_decoded_without_the_config_that_explains_them():
    codes = {"fc.weight": torch.ones(8, 8, dtype=torch.int8), "fc.scale": torch.ones(8, 1)}
    config = {"quantization_config": {"quant_method": "sdnq", "use_hadamard": True}}
    with pytest.raises(weightcast.UsageError, match="beside them"):
        weightcast.load_model(diffusers.FluxTransformer2DModel, codes, config=config)
