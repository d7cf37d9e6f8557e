"""--imatrix and --effort. What is written is decoded by the gguf package."""

from pathlib import Path

import numpy as np
import pytest
import torch

from support import models
from support.command import convert, refused, run
from support.importance import uneven, weighted_error, write_imatrix
from support.libraries import gguf_fields, gguf_tensors, load, randn, relative_error, save
from support.weights import DIRECT_TYPES, IQ4_TYPES, K_TYPES

ALL_TYPES = DIRECT_TYPES + K_TYPES + IQ4_TYPES


def quantized(model, *options, dtype="q4_0"):
    convert(model, "out.gguf", "--type", dtype, *options)
    return {name: each.data.tobytes() for name, each in gguf_tensors("out.gguf").items()}


def guided(model, means, *options):
    """The names of the tensors that an importance matrix changes."""
    plain = quantized(model, *options)
    weighted = quantized(model, *options, "--imatrix", write_imatrix("im.gguf", means))
    return {name for name in plain if plain[name] != weighted[name]}


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_effort_lowers_the_error_and_importance_the_weighted_error(dtype):
    # Rows of 768 cross the tiles in which weights are encoded, and 200 of them cross a chunk.
    weight, importance = randn(200, 768), uneven(768)
    save({"a.weight": weight}, "in.safetensors")
    write_imatrix("im.gguf", {"a.weight": importance})

    def decoded(*options):
        convert("in.safetensors", "out.gguf", "--type", dtype, *options)
        return load("out.gguf")["a.weight"]

    plain, best = decoded(), decoded("--effort", "best")
    weighted = decoded("--imatrix", "im.gguf")
    assert relative_error(best, weight) < relative_error(plain, weight)
    for rows in (slice(0, 8), slice(-8, None)):
        errors = [weighted_error(each[rows], weight[rows], importance) for each in (weighted, best)]
        assert errors[0] < 0.95 * errors[1]
    assert torch.equal(decoded("--imatrix", "im.gguf", "--threads", 1), weighted)


def test_both_formats_give_the_same_file_and_are_recorded():
    save({"a.weight": randn(8, 256), "b.weight": randn(8, 256, seed=1)}, "in.safetensors")
    means = {"a.weight": uneven(256), "c.weight": uneven(256)}
    results = []
    for name in ("im.gguf", "im.dat"):
        path = Path(write_imatrix(name, means)).resolve()
        results.append(quantized("in.safetensors", "--imatrix", path))
        recorded = {
            key: value for key, value in gguf_fields("out.gguf").items() if "imatrix" in key
        }
        assert recorded == {
            "quantize.imatrix.file": name,
            "quantize.imatrix.dataset": "wiki.txt",
            "quantize.imatrix.entries_count": 2,
            "quantize.imatrix.chunks_count": 7,
        }
    Path("no_tail.dat").write_bytes(Path("im.dat").read_bytes()[:-16])
    assert results[0] == results[1] == quantized("in.safetensors", "--imatrix", "no_tail.dat")
    notes = convert("in.safetensors", "out.gguf", "--type", "q4_0", "--imatrix", "im.dat")["notes"]
    assert notes[-1] == (
        "the importance matrix guides 1 of 2 quantized tensors; it has nothing for 'b.weight'; "
        "left over are its 'c.weight'"
    )


def linear_means(model, prefix=""):
    return {
        f"{prefix}{name}.weight": uneven(layer.in_features, seed)
        for seed, (name, layer) in enumerate(model.named_modules())
        if isinstance(layer, torch.nn.Linear)
    }


@pytest.mark.parametrize("prefix", ["", "transformer."])
def test_module_names_reach_the_fused_weights_of_the_original_naming(prefix):
    model = models.flux(num_layers=2, num_single_layers=1)
    model.save_pretrained("flux")
    means = linear_means(model, prefix)
    changed = guided("flux", means)
    written = gguf_tensors("out.gguf")
    assert changed == {name for name in written if written[name].tensor_type.name == "Q4_0"}
    assert "single_blocks.0.linear1.weight" in changed

    one = {name: each for name, each in means.items() if "transformer_blocks.1.attn.to_v" in name}
    assert guided("flux", one) == {"double_blocks.1.img_attn.qkv.weight"}


def test_original_names_reach_each_piece_in_the_other_naming():
    models.flux(num_layers=2, num_single_layers=1).save_pretrained("flux")
    means = {"model.diffusion_model.double_blocks.1.img_attn.qkv.weight": uneven(64)}
    assert guided("flux", means, "--layout", "diffusers") == {
        f"transformer_blocks.1.attn.to_{piece}.weight" for piece in "qkv"
    }


def test_a_tied_embedding_takes_the_importance_of_the_head():
    model = models.language_model(num_hidden_layers=1, tie_word_embeddings=True)
    model.save_pretrained("model")
    changed = guided("model", linear_means(model), "--layout", "keep")
    assert "model.embed_tokens.weight" in changed
    assert len(changed) == 8


def test_a_prefix_is_dropped_only_if_it_is_the_one_that_fits():
    names = ["encoder.a.weight", "encoder.b.weight", "decoder.a.weight"]
    save({name: randn(8, 256, seed=i) for i, name in enumerate(names)}, "in.safetensors")
    means = {"a.weight": uneven(256), "b.weight": uneven(256)}
    assert guided("in.safetensors", means) == {"encoder.a.weight", "encoder.b.weight"}
    assert guided("in.safetensors", {"encoder.a.weight": uneven(256)}) == {"encoder.a.weight"}
    write_imatrix("im.gguf", {"a.weight": uneven(256)})
    error = refused("convert", "in.safetensors", "x.gguf", "--type=q4_0", "--imatrix=im.gguf")
    assert "'decoder.' as well as with 'encoder.'" in error


def test_each_expert_has_its_own_row_and_an_idle_one_none():
    weight = randn(3, 8, 256)
    save({"blk.0.ffn_up_exps.weight": weight}, "in.safetensors")
    means = np.stack([uneven(256, 1), uneven(256, 2), np.zeros(256, np.float32)])
    write_imatrix("im.gguf", {"blk.0.ffn_up_exps.weight": means})
    [stacked] = quantized("in.safetensors", "--imatrix", "im.gguf").values()

    save({f"{i}.weight": weight[i].clone() for i in range(3)}, "apart.safetensors")
    rows = [means[0], means[1], np.ones(256, np.float32)]
    write_imatrix("im.gguf", {f"{i}.weight": row for i, row in enumerate(rows)})
    assert stacked == b"".join(quantized("apart.safetensors", "--imatrix", "im.gguf").values())


def test_weights_stored_as_in_by_out_are_not_weighted_along_the_wrong_axis():
    weights = {"h.0.attn.c_attn.weight": randn(64, 192), "h.0.attn.c_attn.bias": randn(192)}
    weights |= {"h.0.attn.c_proj.weight": randn(64, 64), "h.0.attn.c_proj.bias": randn(64)}
    save(weights, "in.safetensors")
    means = {f"transformer.{name}": uneven(64) for name in weights if name.endswith("weight")}
    assert guided("in.safetensors", means) == set()


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_columns_that_calibration_never_excited_keep_their_values(dtype):
    weight = randn(16, 256)
    save({"a.weight": weight}, "in.safetensors")
    write_imatrix("im.gguf", {"a.weight": (np.arange(256) % 64 == 5).astype(np.float32)})
    errors = []
    for options in ([], ["--imatrix", "im.gguf"]):
        quantized("in.safetensors", *options, dtype=dtype)
        errors.append(relative_error(load("out.gguf")["a.weight"], weight))
    assert errors[1] < 1.5 * errors[0]


@pytest.mark.parametrize("suffix", ["gguf", "dat"])
@pytest.mark.parametrize(
    ("means", "message"),
    [
        ({"z.weight": uneven(256)}, "fits no tensor of in.safetensors"),
        ({"a.weight": uneven(128)}, "128 values for tensor 'a.weight', which has 256 inputs"),
        ({"a.weight": -uneven(256)}, "'a.weight' holds -"),
        ({"a.weight": np.nan * uneven(256)}, "'a.weight' holds nan"),
    ],
)
def test_a_matrix_that_does_not_fit_is_refused(means, message, suffix):
    save({"a.weight": randn(8, 256)}, "in.safetensors")
    path = write_imatrix(f"im.{suffix}", means)
    assert message in refused(
        "convert", "in.safetensors", "x.gguf", "--type=q4_k", "--imatrix", path
    )


def test_other_mistakes_are_named():
    save({"a.weight": randn(8, 256)}, "in.safetensors")
    convert("in.safetensors", "model.gguf")
    whole = Path(write_imatrix("im.dat", {"a.weight": uneven(256)})).read_bytes()
    Path("cut.dat").write_bytes(whole[:500])
    for options, message in {
        "--imatrix=in.safetensors": "not an importance matrix",
        "--imatrix=model.gguf": "no importance matrix",
        "--imatrix=cut.dat": "cut off",
        "--imatrix=absent.dat": "absent.dat",
        "--effort=most": "default or best",
    }.items():
        assert message in refused("convert", "in.safetensors", "x.gguf", "--type=q4_k", options)
    result = run("convert", "in.safetensors", "x.gguf", "--type=f16", "--imatrix=im.dat")
    assert "--imatrix changes nothing" in result.stderr
