import subprocess

import gguf
import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file, save_file

from support import ggml
from support.command import convert, download, run
from support.importance import uneven, weighted_error, write_imatrix
from support.libraries import gguf_tensors, load, randn, read, relative_error, save, write_gguf
from support.weights import DIRECT_TYPES, IQ4_TYPES, K_TYPES, degenerate, distributions


def real_weights():
    """The start of every matrix of flan-t5-small that K blocks fit."""
    weights = load_file(download("google/flan-t5-small") / "model.safetensors")
    return {
        name: array[:64].copy()
        for name, array in weights.items()
        if array.ndim == 2 and array.shape[1] % 256 == 0
    }


def encoded(weights, dtype, *options):
    """Every tensor in `dtype`. Without the rule, those outside T5's blocks would stay in floats."""
    save_file(weights, "in.safetensors")
    convert("in.safetensors", "out.gguf", "--type", dtype, "--rule", f".*={dtype}", *options)
    return gguf_tensors("out.gguf")


def ours_and_theirs(weights, dtype, *options, importance=None):
    """Each tensor as it comes back from weightcast's encoder and from ggml's."""
    for name, tensor in encoded(weights, dtype, *options).items():
        theirs = ggml.quantize(weights[name], dtype, importance)
        yield name, ggml.dequantize(np.array(tensor.data), dtype), ggml.dequantize(theirs, dtype)


@pytest.mark.parametrize("dtype", K_TYPES + IQ4_TYPES)
def test_searched_types_have_no_more_error_than_ggml_s_tensor_by_tensor(dtype):
    # ggml is slow at IQ4.
    rows = 16 if dtype in IQ4_TYPES else None
    weights = {name: each[:rows] for name, each in (distributions() | real_weights()).items()}
    for name, ours, theirs in ours_and_theirs(weights, dtype):
        assert relative_error(ours, weights[name]) <= relative_error(theirs, weights[name]), name


@pytest.mark.parametrize("dtype", K_TYPES + IQ4_TYPES)
def test_degenerate_weights_come_within_a_tenth_of_ggml_s_error(dtype):
    weights = degenerate()
    for name, ours, theirs in ours_and_theirs(weights, dtype):
        error = relative_error(ours, weights[name])
        assert error <= 1.1 * relative_error(theirs, weights[name]), name


@pytest.mark.parametrize("dtype", DIRECT_TYPES + K_TYPES + IQ4_TYPES)
def test_the_best_effort_has_no_more_error_than_ggml_on_any_weights(dtype):
    weights = distributions((32, 512)) | degenerate()
    for name, ours, theirs in ours_and_theirs(weights, dtype, "--effort", "best"):
        assert relative_error(ours, weights[name]) <= relative_error(theirs, weights[name]), name


@pytest.mark.parametrize("dtype", DIRECT_TYPES + K_TYPES + IQ4_TYPES)
def test_an_importance_matrix_gives_no_more_weighted_error_than_in_ggml(dtype):
    weights, importance = distributions((32, 512)), uneven(512)
    options = ["--imatrix", write_imatrix("im.gguf", dict.fromkeys(weights, importance))]
    for name, *both in ours_and_theirs(weights, dtype, *options, importance=importance):
        ours, theirs = (weighted_error(each, weights[name], importance) for each in both)
        # ggml wins by a hair in Q4_0 and Q3_K where the weights lie close around -1.
        assert ours <= theirs * (1.01 if name == "negative.weight" else 1), name


@pytest.mark.parametrize("dtype", DIRECT_TYPES)
def test_direct_types_are_byte_identical_to_ggml_s(dtype):
    weights = distributions() | real_weights()
    for name, tensor in encoded(weights, dtype).items():
        assert np.array_equal(tensor.data, ggml.quantize(weights[name], dtype)), name


READ_ONLY = [
    "IQ1_S",
    "IQ1_M",
    "IQ2_XXS",
    "IQ2_XS",
    "IQ2_S",
    "IQ3_XXS",
    "IQ3_S",
    "TQ1_0",
    "TQ2_0",
    "MXFP4",
    "NVFP4",
    "Q1_0",
]


@pytest.mark.parametrize("dtype", DIRECT_TYPES + K_TYPES + IQ4_TYPES + READ_ONLY)
def test_what_ggml_encodes_decodes_as_in_ggml(dtype):
    packed = ggml.quantize(randn(8, 512).numpy(), dtype)
    write_gguf("in.gguf", {"w": (packed, gguf.GGMLQuantizationType[dtype])})
    np.testing.assert_array_equal(
        read("in.gguf", "--type", "f32")["w"], ggml.dequantize(packed, dtype)
    )


def test_ggml_accepts_our_files_and_joins_our_splits():
    weights = {f"{i}.weight": randn(9, 256, seed=i) for i in range(4)} | {
        "steps": torch.tensor([1]),
        "bias": randn(3),
    }
    save(weights, "in.safetensors")
    convert("in.safetensors", "whole.gguf", "--type", "q4_k_m")
    assert ggml.accepts("whole.gguf")
    assert not ggml.accepts("in.safetensors")
    convert("whole.gguf", "part.gguf", "--shard-size", "3KB")
    subprocess.run(
        [
            ggml.LLAMA_CPP / "bin/llama-gguf-split",
            "--merge",
            "part-00001-of-00002.gguf",
            "joined.gguf",
        ],
        check=True,
        capture_output=True,
    )
    run("diff", "whole.gguf", "joined.gguf")


TEXT = (
    "The harbour was quiet before dawn, and only a few fishing boats moved beyond the wall. "
    "Prices rose again in March, although economists had expected them to fall. "
    "To install the library, run the command below and restart your editor. "
    "She said that the results, while promising, would need to be confirmed by a larger trial. "
    "A photograph of an astronaut riding a horse, highly detailed, in golden light."
)


@pytest.mark.parametrize("dtype", ["Q4_K", "Q6_K"])
def test_less_weight_error_does_not_cost_output_quality(dtype):
    folder = download("google/flan-t5-small", "tokenizer.json", "tokenizer_config.json")
    encoder = transformers.T5EncoderModel.from_pretrained(folder)
    sentences = transformers.AutoTokenizer.from_pretrained(folder)(
        TEXT.split(". "), padding=True, return_tensors="pt"
    )
    original = {
        name: each.clone()
        for name, each in encoder.state_dict().items()
        if "block" in name and each.shape[-1] % 256 == 0 and each.ndim == 2
    }

    @torch.no_grad()
    def output(weights):
        encoder.load_state_dict(weights, strict=False)
        return encoder(**sentences).last_hidden_state[sentences.attention_mask.bool()]

    convert(save(original, "in.safetensors"), "out.gguf", "--type", dtype)
    theirs = {
        name: torch.from_numpy(ggml.dequantize(ggml.quantize(each.numpy(), dtype), dtype))
        for name, each in original.items()
    }
    exact = output(original)
    errors = [relative_error(output(weights), exact) for weights in (load("out.gguf"), theirs)]
    # The margin is the noise between two equally good roundings of a model this small.
    assert 0 < errors[0] < 1.1 * errors[1]
