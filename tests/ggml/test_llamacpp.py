"""llama.cpp's own programs run what weightcast writes for them."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from support import ggml, models, vocabularies
from support.command import convert, download, dtypes, run
from support.libraries import load, relative_error
from support.vocabularies import TEXTS

PROMPT = "The house is wonderful, and it's 12345 years old. " * 4


def llama_cpp(program, *arguments):
    result = subprocess.run(
        [ggml.LLAMA_CPP / "bin" / program, *map(str, arguments)],
        capture_output=True,
        stdin=subprocess.DEVNULL,
        text=True,
        errors="replace",
        check=False,
    )
    assert result.returncode == 0, result.stderr[-2000:]
    return result.stdout


def tokens_in(model, text):
    Path("text.txt").write_text(text)
    options = ["--ids", "--log-disable", "--no-escape"]
    return json.loads(llama_cpp("llama-tokenize", "-m", model, "-f", "text.txt", *options))


def last_logits(model):
    options = ["--save-logits", "--logits-output-dir", "logits", "-t", 1, "-c", 256]
    llama_cpp("llama-debug", "-m", model, "-p", PROMPT, *options)
    return np.fromfile(Path("logits", f"llamacpp-{Path(model).stem}.bin"), np.float32)


LLAMA_3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}


@pytest.mark.parametrize(
    ("kind", "splitter", "changes"),
    [
        ("Llama", "smollm", {"tie_word_embeddings": True}),
        ("Llama", "llama-bpe", {"rope_scaling": LLAMA_3, "head_dim": 32}),
        ("Llama", "smollm", {"rope_scaling": {"rope_type": "linear", "factor": 4.0}}),
        ("Llama", "smollm", {"attention_bias": True, "mlp_bias": True}),
        ("Mistral", "smollm", {"sliding_window": None}),
        ("Qwen2", "qwen2", {"rope_scaling": YARN}),
        ("Qwen3", "qwen2", {}),
    ],
)
def test_llama_cpp_tokenizes_and_computes_as_transformers_does(kind, splitter, changes):
    model = models.language_model(getattr(transformers, kind + "ForCausalLM"), **changes)
    model.save_pretrained("model")
    vocabularies.save_byte_level(splitter, "model")
    convert("model", "out.gguf", "--type", "f16", "--for", "llamacpp")
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained("model")
    assert tokens_in("out.gguf", " ".join(TEXTS)) == tokenizer(" ".join(TEXTS)).input_ids
    with torch.no_grad():
        expected = model(tokenizer(PROMPT, return_tensors="pt").input_ids).logits[0, -1]
    assert relative_error(last_logits("out.gguf"), expected) < 0.01


def test_what_llama_imatrix_writes_guides_a_file_that_llama_cpp_runs():
    sizes = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1}
    models.language_model(**sizes).save_pretrained("model")
    vocabularies.save_byte_level("smollm", "model")
    convert("model", "exact.gguf", "--type", "f32", "--for", "llamacpp")
    Path("text.txt").write_text(PROMPT * 4)
    decoded = []
    for suffix in ("gguf", "dat"):
        options = ["-o", f"im.{suffix}", "--output-format", suffix, "-c", 64, "-t", 1, "--no-ppl"]
        llama_cpp("llama-imatrix", "-m", "exact.gguf", "-f", "text.txt", *options)
        options = ["--type", "iq4_xs", "--for", "llamacpp", "--imatrix", f"im.{suffix}"]
        notes = convert("model", "out.gguf", *options)["notes"]
        assert any("guides 7 of 9 quantized tensors" in note for note in notes)
        decoded.append(load("out.gguf")["blk.0.ffn_down.weight"])
    # The formats round their sums differently, which may tip a few blocks.
    assert (decoded[0] == decoded[1]).float().mean() > 0.99
    convert("out.gguf", "decoded.gguf", "--type", "f32")
    assert relative_error(last_logits("out.gguf"), last_logits("decoded.gguf")) < 0.05


def test_llama_cpp_tokenizes_as_sentencepiece_does():
    models.language_model(num_hidden_layers=1).save_pretrained("model")
    processor = vocabularies.save_sentencepiece(Path("model"))
    convert("model", "out.gguf", "--for", "llamacpp")
    for text in TEXTS:
        assert tokens_in("out.gguf", text) == processor.encode(text)


def test_llama_cpp_translates_with_flan_t5_small():
    folder = download(
        "google/flan-t5-small", "tokenizer.json", "tokenizer_config.json", "spiece.model"
    )
    convert(folder, "t5.gguf", "--type", "q8_0", "--for", "llamacpp")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for text in TEXTS[:3]:
        # llama-tokenize adds special tokens only for a model that starts with one.
        assert tokens_in("t5.gguf", text) == tokenizer(text, add_special_tokens=False).input_ids
    prompt = "translate English to German: The house is wonderful."
    options = ["-n", 12, "--temp", 0, "-no-cnv", "-t", 1]
    assert "Das Haus ist" in llama_cpp("llama-completion", "-m", "t5.gguf", "-p", prompt, *options)


@pytest.mark.parametrize(
    "mix", ["Q3_K_S", "Q3_K_M", "Q3_K_L", "Q4_K_S", "Q4_K_M", "Q5_K_S", "Q5_K_M"]
)
def test_a_language_model_gets_llama_quantize_s_mix(mix):
    size = {"hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 16}
    model = models.language_model(num_hidden_layers=17, num_key_value_heads=8, **size)
    model.save_pretrained("model")
    vocabularies.save_byte_level("smollm", "model")
    convert("model", "f16.gguf", "--type", "f16", "--for", "llamacpp")
    llama_cpp("llama-quantize", "f16.gguf", "theirs.gguf", mix, 2)
    convert("f16.gguf", "ours.gguf", "--type", mix)
    assert dtypes("ours.gguf") == dtypes("theirs.gguf")
    run("verify", "theirs.gguf", "--for", "llamacpp")


def test_a_file_that_llama_cpp_refuses_is_explained_and_repaired():
    models.language_model(num_hidden_layers=1).save_pretrained("model")
    vocabularies.save_byte_level("smollm", "model")
    convert("model", "good.gguf", "--type", "q8_0")
    convert(
        "good.gguf",
        "bad.gguf",
        "--rule",
        "norm=f16",
        "--set",
        "llama.block_count:u64=1",
        "--layout",
        "keep",
    )
    with pytest.raises(AssertionError):
        last_logits("bad.gguf")
    findings = run("verify", "bad.gguf", "--for", "llamacpp", status=1).stdout
    assert "llama.block_count" in findings
    assert "1-D tensors in F32" in findings
    convert("bad.gguf", "repaired.gguf", "--for", "llamacpp")
    assert relative_error(last_logits("repaired.gguf"), last_logits("good.gguf")) < 0.02
