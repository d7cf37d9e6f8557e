"""The text encoders of today's denoisers, between transformers' folders and ComfyUI's files.

tests/comfyui/test_text_encoders.py runs the same models in ComfyUI itself.
"""

import base64
import json
from pathlib import Path

import pytest
import torch
import transformers

from support import encoders
from support.adapters import pair
from support.command import convert, refused, report, run
from support.libraries import assert_same, gguf_fields, gguf_tensors, load, save

# The title, a tensor by which ComfyUI knows the encoder, and the tensor with its tokenizer.
IN_COMFYUI = {
    "qwen2.5-vl": ("Qwen 2.5-VL", "model.layers.0.self_attn.k_proj.bias", None),
    "qwen3-vl": ("Qwen3-VL", "model.visual.deepstack_merger_list.0.norm.weight", None),
    "gemma2": ("Gemma 2", "model.layers.0.post_feedforward_layernorm.weight", "spiece_model"),
    "gemma3": ("Gemma 3", "vision_model.embeddings.patch_embedding.weight", "spiece_model"),
    "gemma4": ("Gemma 4", "model.layers.0.layer_scalar", "tokenizer_json"),
    "mistral": ("Mistral", "model.layers.0.post_attention_layernorm.weight", None),
}
ARCHITECTURES = {"qwen2.5-vl": "qwen2vl", "qwen3-vl": "qwen3vl", "gemma3": "gemma3"}


def title_of(path):
    (part,) = report("inspect", path)["recognised"]
    return part["title"]


def weights_in(kind, folder):
    model, info = kind.from_pretrained(folder, output_loading_info=True)
    assert not info["missing_keys"]
    return model.state_dict()


@pytest.mark.parametrize("name", IN_COMFYUI)
def test_a_folder_becomes_comfyuis_file_and_comes_back(name):
    title, sign, tokenizer = IN_COMFYUI[name]
    model = encoders.saved(name, "model")
    convert("model", "one.safetensors", "--for", "comfyui")
    tensors = load("one.safetensors")
    assert {sign, "model.embed_tokens.weight"} <= set(tensors)
    if tokenizer:
        file = "tokenizer.json" if tokenizer == "tokenizer_json" else "tokenizer.model"
        assert tensors[tokenizer].numpy().tobytes() == Path("model", file).read_bytes()
    assert title_of("one.safetensors").startswith(title)
    assert title_of("model").startswith(title)
    convert("one.safetensors", "back/")
    assert_same(weights_in(type(model), "back"), model.state_dict())


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_gguf_keeps_the_vision_tower_and_comes_back(name):
    model = encoders.saved(name, "model")
    convert("model", "one.gguf", "--for", "comfyui")
    assert gguf_fields("one.gguf")["general.architecture"] == ARCHITECTURES[name]
    assert {"blk.0.attn_q.weight", "token_embd.weight"} <= set(gguf_tensors("one.gguf"))
    convert("one.gguf", "back/")
    torch.testing.assert_close(weights_in(type(model), "back"), model.state_dict())


def test_transformers_undoes_what_a_gguf_adds_to_gemmas_norms():
    model = encoders.saved("gemma3-text", "model")
    convert("model", "one.gguf")
    loaded = transformers.AutoModelForCausalLM.from_pretrained(".", gguf_file="one.gguf")
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())


def test_a_file_without_its_tokenizer_is_not_for_comfyui():
    encoders.saved("gemma2", "model")
    bare = save(load("model/model.safetensors"), "bare.safetensors")
    assert "'spiece_model'" in run("verify", bare, "--for", "comfyui", status=1).stdout
    assert "--like" in refused("convert", bare, "out.safetensors", "--for", "comfyui")
    convert(bare, "out.safetensors", "--for", "comfyui", "--like", "model")
    assert "spiece_model" in load("out.safetensors")


def test_mistrals_tokenizer_passes_through_comfyuis_file_into_a_gguf():
    encoders.saved("mistral-wide", "model")
    convert("model", "one.safetensors", "--for", "comfyui")
    tekken = json.loads(load("one.safetensors")["tekken_model"].numpy().tobytes())
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained("model")
    first = tekken["config"]["default_num_special_tokens"]
    pieces = {
        first + each["rank"]: base64.b64decode(each["token_bytes"]) for each in tekken["vocab"]
    }
    text = "Grüße aus Köln, 权重 🙂"
    assert b"".join(pieces[each] for each in tokenizer.encode(text)).decode() == text

    convert("one.safetensors", "one.gguf", "--for", "comfyui")
    tokens = gguf_fields("one.gguf")["tokenizer.ggml.tokens"]
    assert tokens[: len(tokenizer)] == tokenizer.convert_ids_to_tokens(range(len(tokenizer)))


def test_a_model_that_is_built_on_an_encoder_keeps_its_names():
    encoders.saved("qwen3-vl", "model")
    tensors = load("model/model.safetensors") | {"model.painter.weight": torch.ones(64, 64)}
    convert(save(tensors, "in.safetensors"), "out.safetensors", "--type", "int8_convrot")
    assert set(tensors) <= set(load("out.safetensors"))


def test_wans_own_umt5_gets_transformers_names():
    model = encoders.saved("umt5", "model")
    original = save(encoders.in_wans_names(model), "umt5.pth")
    assert title_of(original) == "UMT5 encoder"
    convert(original, "folder/")
    ids = torch.arange(12)[None]
    loaded = transformers.UMT5EncoderModel.from_pretrained("folder")
    assert torch.equal(loaded(ids).last_hidden_state, model(ids).last_hidden_state)
    convert(original, "one.safetensors", "--for", "comfyui", "--like", "model")
    assert {"spiece_model", "shared.weight"} <= set(load("one.safetensors"))
    convert(original, "one.gguf", "--for", "comfyui", "--like", "model")
    assert gguf_fields("one.gguf")["general.architecture"] == "t5encoder"


@pytest.mark.parametrize(
    ("rows", "columns", "family"),
    [
        (4096, 2560, "qwen3"),
        (2048, 2560, "gemma3"),
        (2048, 2304, "gemma2"),
        (3584, 3584, "qwen2.5-vl"),
        (4096, 5120, "mistral"),
        (4096, 4096, None),
    ],
)
def test_widths_tell_a_loras_text_encoder_from_its_relatives(rows, columns, family):
    stem = "text_encoders.transformer.model.layers.0.self_attn.q_proj"
    save(pair(stem, rows, columns, rank=1)[0], "lora.safetensors")
    assert report("inspect", "lora.safetensors")["lora"]["family"] == family
