"""Textual inversions between their dialects, judged by diffusers' own reader."""

import numpy as np
import pytest
import torch
from diffusers.loaders import TextualInversionLoaderMixin

from support.command import refused, report, run
from support.libraries import assert_same, load, randn, save

VECTORS = randn(3, 768)


def a1111(path):
    parameters = torch.nn.ParameterDict({"*": torch.nn.Parameter(VECTORS)})
    torch.save({"string_to_token": {"*": 265}, "string_to_param": parameters, "name": "birb"}, path)


SOURCES = {
    "learned_embeds.bin": lambda path: save({"birb": VECTORS}, path),
    "learned_embeds.safetensors": lambda path: save({"birb": VECTORS}, path),
    "learned_embeds.pdparams": lambda path: save({"birb": VECTORS}, path),
    "any.pt": a1111,
    "birb.safetensors": lambda path: save({"emb_params": VECTORS}, path),
    "birb.pt": lambda path: torch.save(VECTORS, path),
}


class NoTokens:
    def get_vocab(self):
        return {}


def read_by_diffusers(state):
    tokens, vectors = TextualInversionLoaderMixin._retrieve_tokens_and_embeddings(
        [None], [dict(state)], NoTokens()
    )
    return dict(zip(tokens, vectors, strict=True))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.other_environment
def test_every_kind_becomes_every_other(source):
    SOURCES[source](source)
    for output, dialect in [("d.safetensors", "diffusers"), ("a.pt", "a1111")]:
        run("lora", "convert", source, output, "--dialect", dialect)
        state = load(output) if dialect == "diffusers" else torch.load(output, weights_only=True)
        assert_same(read_by_diffusers(state), {"birb": VECTORS})
    run("lora", "convert", source, "k.safetensors", "--dialect", "kohya")
    assert_same(load("k.safetensors"), {"emb_params": VECTORS})
    assert report("inspect", "k.safetensors")["lora"]["trigger_words"] == ["birb"]
    run("lora", "convert", source, "p.pdparams", "--word", "<b>")
    assert_same(load("p.pdparams"), {"<b>": VECTORS})
    run("lora", "convert", source, "bare.npy")
    assert np.array_equal(np.load("bare.npy"), VECTORS.numpy())


def test_sdxl_has_one_embedding_for_each_text_encoder():
    both = {"clip_l": VECTORS, "clip_g": randn(3, 1280)}
    save(both, "style.safetensors")
    run("lora", "convert", "style.safetensors", "half.safetensors", "--type", "f16")
    assert_same(load("half.safetensors"), {name: each.half() for name, each in both.items()})
    command = ["lora", "convert", "style.safetensors", "learned_embeds_2.safetensors"]
    assert "--component" in refused(*command)
    run(*command, "--component", "text_encoder_2")
    assert_same(load("learned_embeds_2.safetensors"), {"style": both["clip_g"]})
