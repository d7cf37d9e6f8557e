"""Text encoders and language models to GGUF and back, judged by transformers."""

import json
from pathlib import Path

import gguf
import pytest
import torch
import transformers

from support import models, vocabularies
from support.command import convert, download, dtypes, refused, run
from support.libraries import assert_same, gguf_fields, gguf_tensors, load, save, write_gguf
from support.models import output_of, weights_of

T5_TOKENIZER = ["tokenizer.json", "tokenizer_config.json", "spiece.model"]
PROMPT = "translate English to German: The house is wonderful."
LANGUAGE_MODELS = {
    "llama": lambda: models.language_model(),
    "llama-tied": lambda: models.language_model(tie_word_embeddings=True, head_dim=32),
    "qwen2": lambda: models.language_model(transformers.Qwen2ForCausalLM),
    "qwen3": lambda: models.language_model(transformers.Qwen3ForCausalLM),
}


def answer(model, tokenizer):
    tokens = model.generate(**tokenizer(PROMPT, return_tensors="pt"), max_new_tokens=12)
    return tokenizer.decode(tokens[0], skip_special_tokens=True)


def as_others_write(path):
    """The same GGUF without the config that weightcast keeps in it."""
    reader = gguf.GGUFReader(path)

    def describe(writer):
        for key, field in reader.fields.items():
            if not key.startswith(("GGUF.", "weightcast.", "general.architecture")):
                writer.add_key_value(key, field.contents(), *field.types)

    tensors = {each.name: (each.data, each.tensor_type) for each in reader.tensors}
    write_gguf("theirs.gguf", tensors, describe, reader.fields["general.architecture"].contents())
    return "theirs.gguf"


def test_transformers_translates_from_our_flan_t5_small():
    folder = download("google/flan-t5-small", *T5_TOKENIZER)
    convert(folder, "t5.gguf", "--type", "q8_0")
    config = transformers.AutoConfig.from_pretrained(folder)
    model = transformers.T5ForConditionalGeneration.from_pretrained(
        ".", gguf_file="t5.gguf", config=config
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(".", gguf_file="t5.gguf")
    original = transformers.AutoTokenizer.from_pretrained(folder)
    assert tokenizer(PROMPT).input_ids == original(PROMPT).input_ids
    assert answer(model, tokenizer).startswith("Das Haus ist")


def test_a_t5_gguf_becomes_a_folder_with_its_config_and_tokenizer():
    folder = download("google/flan-t5-small", *T5_TOKENIZER)
    convert(folder, "t5.gguf")
    convert(as_others_write("t5.gguf"), "back/")
    assert_same(load("back/model.safetensors"), load(folder / "model.safetensors"))
    tokenizer = transformers.AutoTokenizer.from_pretrained("back")
    original = transformers.AutoTokenizer.from_pretrained(folder)
    for text in [*vocabularies.TEXTS, "fill <extra_id_0> in"]:
        assert tokenizer(text).input_ids == original(text).input_ids
    back, theirs = map(transformers.T5ForConditionalGeneration.from_pretrained, ["back", folder])
    assert answer(back, tokenizer) == answer(theirs, original)


@pytest.mark.parametrize("family", LANGUAGE_MODELS)
def test_a_language_model_computes_the_same_from_gguf_and_after_the_way_back(family):
    model = LANGUAGE_MODELS[family]()
    model.save_pretrained("model")
    vocabularies.save_byte_level("qwen2" if "qwen" in family else "smollm", "model")
    convert("model", "out.gguf", "--for", "transformers")
    loaded = transformers.AutoModelForCausalLM.from_pretrained(".", gguf_file="out.gguf")
    torch.testing.assert_close(output_of(loaded), output_of(model), atol=1e-4, rtol=1e-4)
    run("diff", "model", "out.gguf")

    convert(as_others_write("out.gguf"), "back/")
    back = transformers.AutoModelForCausalLM.from_pretrained("back")
    assert_same(weights_of(back), weights_of(model))
    torch.testing.assert_close(output_of(back), output_of(model), atol=1e-4, rtol=1e-4)
    before, after = map(transformers.AutoTokenizer.from_pretrained, ["model", "back"])
    assert after.chat_template == before.chat_template
    for text in [*vocabularies.TEXTS, "<|im_start|>user"]:
        assert after(text).input_ids == before(text).input_ids


@pytest.mark.parametrize(
    "build", [models.t5, models.umt5, lambda: models.t5(feed_forward_proj="relu")]
)
def test_an_encoder_computes_the_same_from_gguf_and_after_the_way_back(build):
    model = build()
    model.save_pretrained("model")
    convert("model", "out.gguf")
    assert gguf_fields("out.gguf")["general.architecture"] == "t5encoder"
    if model.config.is_gated_act:  # transformers maps no name to the ungated layer.
        loaded = type(model).from_pretrained(".", gguf_file="out.gguf", config=model.config)
        torch.testing.assert_close(output_of(loaded), output_of(model))
    convert(as_others_write("out.gguf"), "back/")
    torch.testing.assert_close(output_of(type(model).from_pretrained("back")), output_of(model))


def test_a_diffusion_program_gets_the_encoder_alone():
    models.t5(transformers.T5ForConditionalGeneration, num_layers=1).save_pretrained("t5")
    convert("t5", "out.gguf", "--for", "comfyui", "--type", "q8_0")
    assert {name.partition(".")[0] for name in gguf_tensors("out.gguf")} == {"enc", "token_embd"}
    assert dtypes("out.gguf")["enc.blk.0.attn_rel_b.weight"] == "F32"


def test_a_pipeline_s_text_encoder_takes_its_tokenizer_along():
    pipeline = Path(models.save_pipeline("flux", "pipeline"))
    vocabulary = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), ("▁a", -1.5)]
    transformers.T5Tokenizer(vocab=vocabulary, extra_ids=0).save_pretrained(
        pipeline / "tokenizer_2"
    )
    convert(pipeline, "t5.gguf", "--component", "text_encoder_2", "--for", "llamacpp")
    assert gguf_fields("t5.gguf")["tokenizer.ggml.tokens"][3] == "▁a"


def test_what_a_bare_llama_does_not_show_is_asked_for():
    model = models.language_model(num_hidden_layers=1)
    model.save_pretrained("model")
    bare = save(weights_of(model), "bare.safetensors")
    assert "--like" in refused("convert", bare, "out.gguf", "--for", "llamacpp")
    assert "needs the tokenizer" in refused(
        "convert", bare, "out.gguf", "--for", "llamacpp", "--like", "model"
    )
    assert any("kept the names" in note for note in convert(bare, "out.gguf")["notes"])
    assert_same(load("out.gguf"), load(bare))


def test_a_tokenizer_that_llama_cpp_would_split_wrongly_is_refused():
    models.language_model(num_hidden_layers=1).save_pretrained("model")
    vocabularies.save_byte_level(r"\w+", "model")
    assert "tokenizer.ggml.pre=NAME" in refused("convert", "model", "out.gguf", "--for", "llamacpp")
    convert("model", "out.gguf", "--for", "llamacpp", "--set", "tokenizer.ggml.pre=gpt-2")


def test_a_setting_that_gguf_cannot_express_is_refused():
    models.language_model(num_hidden_layers=1, hidden_act="gelu").save_pretrained("model")
    assert "hidden_act" in refused("convert", "model", "out.gguf", "--layout", "llamacpp")


def test_comfyui_is_not_given_a_llama_that_it_would_scramble():
    models.language_model(num_hidden_layers=1).save_pretrained("model")
    assert "32 heads" in refused("convert", "model", "out.gguf", "--for", "comfyui")


def test_a_gguf_of_ours_gives_its_config_back_unchanged():
    rope = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
    models.language_model(num_hidden_layers=1, rope_scaling=rope).save_pretrained("model")
    convert("model", "out.gguf")
    convert("out.gguf", "back/")
    configs = [json.loads(Path(each, "config.json").read_text()) for each in ["model", "back"]]
    assert configs[0] == configs[1]


def test_a_likeness_does_not_overrule_a_models_own_heads():
    model = models.language_model(num_hidden_layers=1)
    model.save_pretrained("model")
    sibling = {"num_attention_heads": 8, "num_key_value_heads": 4, "rope_theta": 50.0}
    models.language_model(num_hidden_layers=1, **sibling).save_pretrained("sibling")
    for like in ("model", "sibling"):
        convert("model", "model.gguf", "--like", like)
        convert("model.gguf", "back/", "--like", like)
        back = transformers.AutoModelForCausalLM.from_pretrained("back")
        assert torch.equal(models.output_of(back), models.output_of(model))


def test_a_sliding_window_is_not_dropped():
    kind = transformers.MistralForCausalLM
    models.language_model(kind, num_hidden_layers=1, sliding_window=2).save_pretrained("model")
    assert "sliding_window" in refused("convert", "model", "out.gguf", "--for", "transformers")
