"""load_into and load_model, judged by the models' outputs."""

import copy
from pathlib import Path

import diffusers
import pytest
import torch
import transformers
from torch import nn

import weightcast
from support import models
from support.adapters import mixed_config, with_peft
from support.command import convert, download
from support.libraries import assert_same, randn, relative_error, save
from support.models import output_of, weights_of
from weightcast.torch import PackedTensor, load_into


def tied_net():
    net = nn.ModuleDict(
        {"table": nn.Embedding(6, 4), "head": nn.Linear(4, 6), "norm": nn.BatchNorm1d(4)}
    )
    net.head.weight = net.table.weight
    return net


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_module_is_filled_with_its_ties_kept(device):
    expected = weights_of(models.randomised(tied_net()))
    stored = {k: v for k, v in expected.items() if k not in ("head.weight", "norm.bias")}
    with torch.device(device):
        net = tied_net()
    before = net.table.weight
    loaded = load_into(net, save(stored | {"extra": randn(1)}, "in.safetensors"))
    assert loaded == (["norm.bias"], ["extra"])
    assert net.head.weight is net.table.weight
    assert (net.table.weight is before) == (device == "cpu")
    assert net.table.weight.requires_grad
    assert_same({name: net.state_dict()[name] for name in stored}, stored)


def test_a_clamp_applies_to_the_cast():
    layer = nn.Linear(2, 1, bias=False)
    load_into(layer, {"weight": torch.tensor([[1e6, 1]])}, dtype=torch.float16, clamp=True)
    assert_same(layer.state_dict(), {"weight": torch.tensor([[65504, 1]]).half()})


def test_a_tie_gives_way_to_different_weights():
    net = tied_net()
    stored = weights_of(net) | {"head.weight": randn(6, 4)}
    load_into(net, stored)
    assert_same(net.state_dict(), stored)


def test_nothing_changes_if_the_source_does_not_fit():
    net = tied_net()
    before = weights_of(net)
    other = {name: each + 1 for name, each in before.items()}
    for source, options, cause in [
        (other | {"norm.bias": randn(5)}, {}, r"norm.bias has the shape \[4\]"),
        (other | {"extra": randn(1)}, {"strict": True}, "module lacks 'extra'"),
        ({"extra": randn(1)}, {}, "does not fit"),
    ]:
        with pytest.raises(weightcast.UsageError, match=cause):
            load_into(net, source, **options)
        assert_same(net.state_dict(), before)


def test_a_module_takes_the_other_naming():
    model = models.flux(num_layers=1, num_single_layers=1)
    convert(save(weights_of(model), "hub.pt"), "original.safetensors", "--layout", "original")
    other = models.randomised(copy.deepcopy(model), seed=5)
    assert load_into(other, "original.safetensors") == ([], [])
    assert_same(other.state_dict(), model.state_dict())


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
