import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from support import graphs, models
from support.command import convert, refused, report, tensors
from support.libraries import assert_same, load, paddle, randn, read, save

pytestmark = pytest.mark.other_environment


class Twin(nn.Module):
    """The PyTorch twin of paddle_server.Network."""

    def __init__(self, table):
        super().__init__()
        self.table_name = table
        self.add_module(table, nn.Embedding(8, 8))
        self.first = nn.Linear(8, 8)
        self.norm = nn.BatchNorm1d(8)
        self.conv = nn.Conv1d(8, 8, 1)
        self.second = nn.Linear(8, 8, bias=False)
        self.eval()

    @torch.no_grad()
    def output(self):
        hidden = self.norm(torch.tanh(self.first(getattr(self, self.table_name)(torch.arange(8)))))
        return self.second(self.conv(hidden.unsqueeze(-1)).squeeze(-1)).numpy()


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_a_paddle_network_gives_the_same_output_in_torch(protocol):
    # Nothing in the name "table" says embedding: the file's own record of its layers must.
    expected = paddle("save_network", "in.pdparams", "table", protocol)
    notes = convert("in.pdparams", "out.pt")["notes"]
    twin = Twin("table")
    twin.load_state_dict(dict(load("out.pt")))
    np.testing.assert_allclose(twin.output(), expected, rtol=1e-5)
    assert notes == [
        "transposed 2 Linear weights from Paddle's convention",
        "renamed 2 BatchNorm statistics from Paddle's convention",
    ]

    convert("in.pdparams", "copy.pdparams")
    assert_same(load("copy.pdparams"), load("in.pdparams"))


def random_twin(table):
    torch.manual_seed(0)
    twin = Twin(table)
    twin.norm.running_mean.normal_()
    twin.norm.running_var.uniform_(0.5, 2)
    save(twin.state_dict(), "in.pt")
    return twin


def test_a_torch_network_gives_the_same_output_in_paddle():
    twin = random_twin("token_embedding")
    assert "'second.weight' is one" in refused("convert", "in.pt", "out.pdparams")
    convert("in.pt", "out.pdparams", "--linear", "second.*")
    np.testing.assert_allclose(
        paddle("run_network", "out.pdparams", "token_embedding"), twin.output(), atol=1e-5
    )


def test_what_was_stated_once_travels_with_the_weights():
    twin = random_twin("table")
    assert "--not-linear" in refused("convert", "in.pt", "out.pdparams", "--linear", "second.*")
    convert("in.pt", "stated.pdparams", "--linear", "second.*", "--not-linear", "tab*")
    assert_same(read("stated.pdparams"), twin.state_dict())
    for options in ([], ["--raw"]):
        convert("stated.pdparams", "between.safetensors", *options)
        convert("between.safetensors", "out.pdparams")
        np.testing.assert_allclose(
            paddle("run_network", "out.pdparams", "table"), twin.output(), atol=1e-5
        )


def test_a_square_matrix_without_evidence_is_listed_and_copied_but_not_turned():
    stored = {"patch_embedding.weight": randn(4, 4), "codebook.weight": randn(4, 4, seed=1)}
    save_file(stored, "in.safetensors", {"format": "pd"})
    error = refused("convert", "in.safetensors", "out.pt")
    assert all(word in error for word in [*stored, "--linear", "--not-linear"])
    assert list(tensors("in.safetensors")) == sorted(stored)
    assert report("verify", "in.safetensors")["ok"]
    convert("in.safetensors", "out.pdparams", "--type", "f16")
    assert_same(load("out.pdparams"), {name: each.half() for name, each in stored.items()})
    found = read("in.safetensors", "--linear=patch*", "--not-linear=codebook.*")
    assert_same(found, stored | {"patch_embedding.weight": stored["patch_embedding.weight"].T})


@pytest.mark.parametrize("make", [graphs.unet, graphs.llama, graphs.bert, models.clip, models.t5])
def test_ordinary_models_need_no_record(make):
    model = made[0] if isinstance(made := make(), tuple) else made
    weights = {name: each.clone() for name, each in model.state_dict().items()}
    linear = [f"{name}.weight" for name, each in model.named_modules() if type(each) is nn.Linear]
    in_paddle = weights | {name: weights[name].T.contiguous() for name in linear}
    save_file(in_paddle, "in.safetensors", {"format": "np"})
    assert_same(read("in.safetensors"), weights)
    convert("read.safetensors", "out.pdparams", "--layout", "keep")
    assert_same(load("out.pdparams"), in_paddle)


def test_a_head_that_is_stored_as_its_table_is_not_turned():
    stored = {"embed_tokens.weight": randn(6, 4), "lm_head.weight": randn(6, 4)}
    assert_same(read(save(stored, "in.pdparams")), stored)


def test_without_a_record_the_names_decide():
    linear = [
        "attn.to_q.weight",
        "time_embedding.linear_1.weight",
        "norm1.linear.weight",
        "lm_head.weight",
        "text_projection.weight",
        "unet.to_k.lora.down.weight",
    ]
    others = [
        "shared.weight",
        "relative_attention_bias.weight",
        "quantize.embedding.weight",
        "embeddings.position_embedding.weight",
        "concept_embeds",
    ]
    stored = {name: randn(4, 4, seed=i) for i, name in enumerate(linear + others)}
    save(stored, "in.pdparams")
    assert_same(read("in.pdparams"), stored | {name: stored[name].T for name in linear})
    assert_same(read("in.pdparams", "--raw"), stored)
    assert torch.equal(
        read("in.pdparams", "--linear", "concept_*")["concept_embeds"], stored["concept_embeds"].T
    )


def test_uint16_means_bfloat16_in_both_directions():
    values = randn(5).bfloat16()
    paddle("save_bfloat16", "in.pdparams", values.float().numpy())
    assert_same(read("in.pdparams"), {"x": values})
    convert("read.safetensors", "out.pdparams")
    dtype, array = paddle("load_as_float32", "out.pdparams")["x"]
    assert (dtype, array.tolist()) == ("paddle.bfloat16", values.tolist())


@pytest.mark.parametrize("protocol", [2, 4])
def test_nested_checkpoints(protocol):
    paddle("save_checkpoint", "in.pdparams", {"fc.weight": randn(2, 3).numpy()}, protocol)
    assert_same(read("in.pdparams"), {"fc.weight": randn(2, 3).T})
    assert report("inspect", "in.pdparams")["metadata"] == {"epoch": 3}


def test_split_tensors_are_joined_as_paddle_joins_them():
    flat = randn(12).numpy()
    record = {
        "conv.weight": {"OriginShape": (2, 2, 3), "slices": ["conv.weight@@.0", "conv.weight@@.1"]}
    }
    stored = {
        "conv.weight@@.1": flat[7:],
        "conv.weight@@.0": flat[:7],
        "UnpackBigParamInfor@@": record,
    }
    Path("in.pdparams").write_bytes(pickle.dumps(stored, 2))
    assert_same(read("in.pdparams"), load("in.pdparams"))
    assert report("inspect", "in.pdparams")["metadata"] == {}


@pytest.mark.parametrize(
    ("framework", "options", "is_paddle"),
    [
        ("pd", [], True),
        ("np", ["--not-linear=*"], False),
        ("np", ["--paddle-layout"], True),
        ("pt", [], False),
    ],
)
def test_safetensors_in_paddle_s_layout(framework, options, is_paddle):
    weight = randn(4, 4)
    save_file({"to_q.weight": weight}, "in.safetensors", {"format": framework})
    if options:
        assert "--paddle-layout" in refused("convert", "in.safetensors", "out.safetensors")
    convert("in.safetensors", "out.safetensors", *options)
    assert_same(read("out.safetensors"), {"to_q.weight": weight.T if is_paddle else weight})


def test_quantized_weights_are_decoded_then_transposed():
    convert(save({"to_q.weight": randn(40, 256)}, "in.pt"), "q.gguf", "--type", "q4_k")
    convert("q.gguf", "out.pdparams", "--type", "f16")
    assert_same(load("out.pdparams"), {"to_q.weight": load("q.gguf")["to_q.weight"].T.half()})


def test_inference_parameters_take_their_names_from_the_program():
    expected = {
        name: torch.from_numpy(array) for name, array in paddle("export_network", "net").items()
    }
    assert_same(read("net.pdiparams", "--raw"), expected)
    turned = {
        name: each.T
        for name, each in expected.items()
        if name.startswith("linear") and each.ndim == 2
    }
    assert_same(read("net.pdiparams"), expected | turned)

    Path("net.pdiparams").write_bytes(Path("net.pdiparams").read_bytes() * 2)
    assert "do not belong together" in refused("inspect", "net.pdiparams")
    Path("net.json").unlink()
    assert list(tensors("net.pdiparams"))[:2] == ["0", "1"]


def test_a_raw_copy_transposes_nothing_and_says_whose_layout_it_has():
    paddle("save_network", "in.pdparams", "table", 4)
    convert("in.pdparams", "out.pdparams", "--raw")
    assert_same(load("out.pdparams"), load("in.pdparams"))
    assert_same(read("out.pdparams"), read("in.pdparams"))
    convert("in.pdparams", "out.safetensors", "--raw", "--exclude", "table.*")
    assert_same(read("out.safetensors"), read("in.pdparams", "--exclude", "table.*"))


def test_safetensors_without_metadata_are_judged_by_their_tensors():
    layer = {"fc.weight": randn(8, 4), "fc.bias": randn(4)}
    for stored in (layer, {"fc.weight": randn(4, 4), "norm._variance": randn(4)}):
        assert torch.equal(read(save(stored, "in.safetensors"))["fc.weight"], stored["fc.weight"].T)


def test_gpt2_s_conv1d_weights_already_have_paddle_s_orientation():
    weights = {
        "c_attn.weight": randn(4, 12),
        "c_attn.bias": randn(12),
        "c_proj.weight": randn(4, 4),
        "c_proj.bias": randn(4),
    }
    convert(save(weights, "in.pt"), "out.pdparams")
    assert_same(load("out.pdparams"), weights)
    assert_same(read("out.pdparams"), weights)
