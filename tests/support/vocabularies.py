"""Tokenizers of each kind that Llama and Qwen models have, trained on this project's manual."""

import io

import sentencepiece
import tokenizers
import transformers
from tokenizers import pre_tokenizers

from support.command import ROOT

TEXTS = [
    "The house is wonderful.",
    "It's 2024, and I've paid $12345.67 for 3 tickets!",
    "Grüße aus Köln, naïve café",
    "tabs\tand\nnew lines\n\n  indented",
    "权重 and веса 🙂",
]

_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}%s"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def _corpus():
    pages = sorted((ROOT / "docs").glob("*.md"))
    return [line for page in pages for line in page.read_text().splitlines()] + TEXTS * 50


def _steps(splitter):
    if splitter == "smollm":
        first = pre_tokenizers.Digits(individual_digits=True)
    else:
        pattern = {"llama-bpe": _SPLIT % "{1,3}", "qwen2": _SPLIT % ""}.get(splitter, splitter)
        first = pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")
    return [first, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=splitter == "smollm")]


def save_byte_level(splitter, folder):
    """`splitter` is one of llama.cpp's names, or else a pattern."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(_steps(splitter))
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=500,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(_corpus(), trainer)
    if splitter == "llama-bpe":
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
            "<|im_start|> $A", special_tokens=[("<|im_start|>", 1)]
        )
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token="<|im_start|>",
        eos_token="<|im_end|>",
        chat_template="{{ messages[0].content }}",
    ).save_pretrained(folder)


def save_sentencepiece(folder):
    """As Llama 2 has it. Returns SentencePiece's own reading of it."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(_corpus()),
        model_writer=model,
        model_type="bpe",
        vocab_size=500,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue(), add_bos=True)
