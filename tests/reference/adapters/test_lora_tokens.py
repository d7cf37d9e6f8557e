"""Adapters that change a table of tokens: the folder must give the adapted model's logits."""

import json
from pathlib import Path

import diffusers
import peft
import pytest
import torch
import transformers

from support import models
from support.adapters import pair, trained
from support.command import convert, refused, run
from support.libraries import load, randn, relative_error, save

TOKENS = torch.tensor([[1, 5, 9, 44]])
SMALL = {"vocab_size": 99, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
HALVES = {"vocab_size": 99, "d_model": 32, "encoder_layers": 1, "decoder_layers": 1}
T5 = {"vocab_size": 99, "d_model": 32, "d_kv": 8, "num_heads": 2, "d_ff": 32, "num_layers": 1}
MODELS = {
    "llama": ("LlamaForCausalLM", SMALL | {"intermediate_size": 32, "tie_word_embeddings": True}),
    "untied": ("LlamaForCausalLM", SMALL | {"intermediate_size": 32}),
    "biogpt": ("BioGptForCausalLM", SMALL),
    "bert": ("BertForMaskedLM", SMALL),
    "roberta": ("RobertaForMaskedLM", SMALL),
    "t5": ("T5ForConditionalGeneration", T5),
    "bart": ("BartForConditionalGeneration", HALVES),
    "git": ("GitForCausalLM", SMALL | {"tie_word_embeddings": True, "vision_config": SMALL}),
    "llava": (
        "LlavaForConditionalGeneration",
        {
            "text_config": SMALL | {"intermediate_size": 32, "tie_word_embeddings": True},
            "vision_config": SMALL | {"model_type": "clip_vision_model", "intermediate_size": 32},
        },
    ),
}


def saved_base(name):
    kind = getattr(transformers, MODELS[name][0])
    config = kind.config_class(**json.loads(json.dumps(MODELS[name][1])))
    models.randomised(kind(config)).save_pretrained("base")
    return kind.from_pretrained("base")


def saved_adapter(model, config, **saving):
    adapted = trained(peft.get_peft_model(model, config), ("lora_", "trainable_tokens"))
    adapted.save_pretrained("adapter", **saving)
    return adapted


@torch.no_grad()
def assert_same_logits(folder, model, tokens=TOKENS):
    ours, info = type(model).from_pretrained(folder, output_loading_info=True)
    assert not any(info.values())
    inputs = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
    logits = [each.eval()(input_ids=tokens, **inputs).logits for each in (ours, model)]
    assert relative_error(*logits) < 1e-5
    return ours


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("biogpt", "embed_tokens"),
        ("bert", "word_embeddings"),
        ("bert", "decoder"),
        ("roberta", "word_embeddings"),
        ("t5", "shared"),
        ("t5", "lm_head"),
        ("bart", "embed_tokens"),
        ("llava", "lm_head"),
    ],
)
def test_a_lora_on_a_tied_layer_unties_it(name, layer):
    model = saved_base(name)
    saved_adapter(model, peft.LoraConfig(target_modules=[layer]))
    convert("base", "merged/", "--lora", "adapter")
    assert_same_logits("merged", model)
    assert json.loads(Path("merged/config.json").read_text())["tie_word_embeddings"] is False


def test_a_tie_that_cannot_be_undone_is_refused():
    saved_adapter(saved_base("git"), peft.LoraConfig(target_modules=["word_embeddings"]))
    assert "cannot untie" in refused("convert", "base", "merged/", "--lora", "adapter")


def test_a_gguf_gets_a_head_of_its_own():
    model = saved_base("llama")
    table = model.lm_head.weight.detach().clone()
    convert("base", "base.gguf", "--layout", "llamacpp", "--type", "f32")
    lora, change = pair("model.embed_tokens", 99, 32)
    convert("base.gguf", "merged.gguf", "--lora", save(lora, "lora.safetensors"))
    result = load("merged.gguf")
    assert torch.equal(result["output.weight"], table)
    torch.testing.assert_close(result["token_embd.weight"], table + change)


def test_what_is_extracted_from_a_tied_model_changes_its_head_too():
    model = saved_base("llama")
    model.lm_head.weight.data += 0.1 * randn(99, 1) @ randn(1, 32)
    model.save_pretrained("tuned")
    run("lora", "extract", "base", "tuned", "adapter/")
    convert("base", "merged/", "--lora", "adapter")
    assert_same_logits("merged", model)


def lora(*layers, **settings):
    return peft.LoraConfig(target_modules=list(layers), **settings)


BOTH = ["embed_tokens", "lm_head"]
NEW = [99, 100, 101, 5]


@pytest.mark.parametrize(
    ("name", "config", "saving", "stays_tied"),
    [
        ("untied", lora("q_proj", modules_to_save=BOTH), "auto", False),
        ("untied", lora(*BOTH), "auto", False),
        ("untied", lora("q_proj", trainable_token_indices={"lm_head": [100]}), "auto", False),
        ("llama", lora("q_proj"), True, True),
        ("llama", lora("embed_tokens"), "auto", False),
        ("llama", lora("q_proj", modules_to_save=["embed_tokens"]), "auto", False),
        ("llama", lora("q_proj", modules_to_save=BOTH, ensure_weight_tying=True), "auto", True),
        ("llama", lora("q_proj", trainable_token_indices=NEW), "auto", True),
        ("llama", peft.TrainableTokensConfig(token_indices=NEW), False, True),
        ("llava", lora("linear_1", "q_proj"), True, True),
        ("bert", lora("query"), True, True),
        ("t5", lora("q"), True, True),
        ("bart", lora("q_proj"), True, True),
    ],
)
def test_new_tokens_reach_the_weights_the_config_and_the_tokenizer(
    name, config, saving, stays_tied
):
    model = saved_base(name)
    model.resize_token_embeddings(102, mean_resizing=False)
    saved_adapter(model, config, save_embedding_layers=saving)
    for path in ("base/special_tokens_map", "base/tokenizer_config", "adapter/tokenizer_config"):
        Path(f"{path}.json").write_text(json.dumps({"from": path}))
    convert("base", "merged/", "--lora", "adapter/adapter_model.safetensors")
    ours = assert_same_logits("merged", model, torch.tensor([[1, 5, 101, 44]]))
    assert ours.config.get_text_config().vocab_size == 102
    assert (ours.get_input_embeddings().weight is ours.get_output_embeddings().weight) == stays_tied
    assert "adapter" in Path("merged/tokenizer_config.json").read_text()
    assert not Path("merged/special_tokens_map.json").exists()


def test_new_tokens_that_the_adapter_lacks_are_refused():
    model = saved_base("untied")
    model.resize_token_embeddings(102, mean_resizing=False)
    saved_adapter(model, lora("q_proj", trainable_token_indices=NEW), save_embedding_layers=False)
    command = ["convert", "base", "merged/", "--lora", "adapter", "--allow-unmatched"]
    assert "save_embedding_layers" in refused(*command)
    assert "only be merged" in refused("lora", "convert", "adapter", "again/")


def test_a_control_lora_widens_the_config_too():
    model = models.flux()
    model.save_pretrained("base")
    rows, columns = model.x_embedder.weight.shape
    save(pair("transformer.x_embedder", rows, 2 * columns)[0], "control.safetensors")
    convert("base", "merged/", "--lora", "control.safetensors")
    config = diffusers.FluxTransformer2DModel.from_pretrained("merged").config
    assert (config.in_channels, config.out_channels) == (2 * columns, columns)
