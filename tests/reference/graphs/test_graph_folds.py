"""What an export hides of its parameters is filled or refused, and never passed over."""

import numpy as np
import openvino
import pytest
import torch
from onnx import helper
from safetensors.torch import save_file

from support import graphs
from support.command import convert, refused, run
from support.graphs import (
    EXPORTERS,
    assert_computes,
    exported,
    fresh,
    inputs_of,
    torch_output,
    trained,
    tuned,
    value,
)

every_exporter = pytest.mark.parametrize("exporter", EXPORTERS)


def refilling(source, *options, weights="tuned.safetensors"):
    return ["convert", source, f"out{source.suffix}", "--force", "--weights", weights, *options]


def assert_refilled(source, model, make, *options):
    told = run(*refilling(source, *options)).stderr
    assert_computes(f"out{source.suffix}", inputs_of(make), torch_output(model, make))
    return told


class _Contrast(torch.nn.Module):
    """CLIP's end. The factor starts at 1, where an exporter may drop it altogether."""

    def __init__(self):
        super().__init__()
        self.left = torch.nn.Linear(8, 8)
        self.right = torch.nn.Linear(8, 8)
        self.logit_scale = torch.nn.Parameter(torch.tensor(0.0))

    def forward(self, x):
        return (self.left(x) @ self.right(x).t() * self.logit_scale.exp(),)


def contrast():
    return _Contrast(), {"x": torch.randn(3, 8)}


@pytest.mark.parametrize("state", [fresh, trained])
def test_a_scalar_that_the_export_keeps_is_filled(state):
    assert_refilled(exported(contrast, "torchscript", state), tuned(contrast), contrast)


@pytest.mark.parametrize("state", [fresh, trained])
@pytest.mark.parametrize("exporter", ["dynamo", "openvino"])
def test_a_folded_scalar_is_refused_until_it_is_excluded(exporter, state):
    source, model = exported(contrast, exporter, state), tuned(contrast)
    assert "no constant for 'logit_scale'" in refused(*refilling(source))
    model.logit_scale = state(contrast)[0].logit_scale
    assert_refilled(source, model, contrast, "--exclude=logit_scale")


def test_a_scalar_is_refused_beside_modules_that_the_graph_lacks():
    weights = tuned(contrast).state_dict() | {"pooler.dense.weight": torch.ones(5, 5)}
    save_file(weights, "more.safetensors")
    source = exported(contrast, "dynamo", trained)
    assert "for 'logit_scale'," in refused(*refilling(source, weights="more.safetensors"))


def test_one_tower_does_not_need_the_scalar_between_two():
    weights = tuned(graphs.oddities).state_dict()
    others = {"logit_scale": torch.tensor(2.0), "other.dense.weight": torch.ones(5, 5)}
    save_file(weights | others, "towers.safetensors")
    told = run(*refilling(exported(graphs.oddities, "dynamo"), weights="towers.safetensors"))
    assert "no graph uses 2 tensors" in told.stderr

    # Any other may be a factor that was 1, and left no trace.
    save_file(weights | others | {"gate": torch.tensor(0.5)}, "gated.safetensors")
    line = refilling(exported(graphs.oddities, "dynamo"), weights="gated.safetensors")
    assert "no constant for 'gate'," in refused(*line)


class _Snake(torch.nn.Module):
    """The activation of DAC and BigVGAN."""

    def __init__(self):
        super().__init__()
        self.alpha = torch.nn.Parameter(torch.ones(1, 16, 1))

    def forward(self, x):
        return x + (self.alpha + 1e-9).reciprocal() * torch.sin(self.alpha * x).pow(2)


class _GeneralizedMean(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.p = torch.nn.Parameter(torch.tensor([3.0]))

    def forward(self, x):
        return x.clamp(min=0.1).pow(self.p).mean(-1).pow(1 / self.p)


class _Blend(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.share = torch.nn.Parameter(torch.full((16, 1), 0.3))

    def forward(self, x):
        return self.share * x + (1 - self.share) * x.tanh()


class _Convolved(torch.nn.Module):
    def __init__(self, after):
        super().__init__()
        self.conv = torch.nn.Conv1d(4, 16, 3)
        self.pause = torch.nn.Tanh()
        self.after = after

    def forward(self, x):
        return (self.after(self.pause(self.conv(x))),)


def snake():
    return _Convolved(_Snake()), {"x": torch.randn(2, 4, 9)}


def generalized_mean():
    return _Convolved(_GeneralizedMean()), {"x": torch.randn(2, 4, 9)}


def blend():
    return _Convolved(_Blend()), {"x": torch.randn(2, 4, 9)}


@every_exporter
@pytest.mark.parametrize("state", [fresh, trained])
@pytest.mark.parametrize("make", [snake, generalized_mean, blend])
def test_a_parameter_that_is_used_both_whole_and_folded_is_never_half_replaced(
    make, state, exporter
):
    source, model = exported(make, exporter, state), tuned(make)
    if (exporter, make) == ("torchscript", generalized_mean):
        assert_refilled(source, model, make)  # This export keeps the division.
        return
    ((name, _),) = model.after.named_parameters()
    assert f"'after.{name}'" in refused(*refilling(source))
    model.after = state(make)[0].after
    assert_refilled(source, model, make, "--exclude=after.*")


class _Rooted(torch.nn.Module):
    """Computes with its own parameter, at the top of the model."""

    def __init__(self, shape, step):
        super().__init__()
        self.fc = torch.nn.Linear(16, 16)
        self.own = torch.nn.Parameter(torch.rand(shape) + 1)
        self.register_buffer("mean", torch.randn(16), persistent=False)
        self.step = step

    def forward(self, x):
        return (self.step(self, self.fc(x).tanh()).tanh(),)


def _rooted(shape, step):
    return lambda: (_Rooted(shape, step), {"x": torch.randn(2, 5, 16)})


def test_the_models_own_parameter_is_watched_too():
    make = _rooted(16, lambda m, x: (m.own * x).sin() * m.own.reciprocal())
    tuned(make)
    assert "computed from 'own'" in refused(*refilling(exported(make, "dynamo", trained)))


def test_a_constant_of_another_shape_beside_a_parameter_is_refused():
    make = _rooted((16, 16), lambda m, x: (x @ m.own / 16).tanh() + m.own.norm(dim=0) / 8)
    tuned(make)
    assert "computed from 'own'" in refused(*refilling(exported(make, "dynamo", trained)))


@every_exporter
def test_a_buffer_of_the_parameters_shape_is_not_taken_for_a_fold(exporter):
    make = _rooted(16, lambda m, x: (x - m.mean).tanh() * m.own)
    # OpenVINO keeps no record of what the constant was.
    stated = ["--not-folded=Constant_*"] * (exporter == "openvino")
    assert_refilled(exported(make, exporter, trained), tuned(make), make, *stated)


class _OffsetNorm(torch.nn.LayerNorm):
    """Nemotron's."""

    def reset_parameters(self):
        torch.nn.init.zeros_(self.weight)
        torch.nn.init.zeros_(self.bias)

    def forward(self, x):
        return torch.nn.functional.layer_norm(x, self.normalized_shape, self.weight + 1, self.bias)


class _OffsetNormed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = torch.nn.Linear(32, 32)
        self.norm = _OffsetNorm(32)

    def forward(self, x):
        return (self.norm(self.fc(x)).tanh(),)


def offset_normed():
    return _OffsetNormed(), {"x": torch.randn(2, 3, 32)}


@every_exporter
@pytest.mark.parametrize("state", [fresh, trained])
def test_a_gain_that_has_1_added_is_refused(exporter, state):
    tuned(offset_normed)
    assert "'norm.weight'" in refused(*refilling(exported(offset_normed, exporter, state)))


def test_gemmas_gains_are_refused_though_they_were_exported_as_zeros():
    tuned(graphs.gemma)
    assert "layernorm.weight'" in refused(*refilling(exported(graphs.gemma, "openvino")))


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_onnx_shows_a_computed_gain_whatever_the_values(exporter):
    source = exported(offset_normed, exporter, trained)
    save_file(tuned(offset_normed).state_dict() | {"norm.weight": torch.rand(32) + 2}, "far.st")
    assert "'norm.weight'" in refused(*refilling(source, weights="far.st"))
    plan = convert(source, "out.safetensors")
    assert "norm.weight" not in [each["name"] for each in plan["tensors"]]


@every_exporter
def test_a_plain_gain_may_have_shrunk_far_below_1(exporter):
    model = tuned(graphs.oddities)
    model.norm.weight.data = torch.rand(32) / 5
    save_file(model.state_dict(), "tuned.safetensors")
    # OpenVINO has dropped the gain, which may have been 1 or 1 + 0.
    save_file(fresh(graphs.oddities)[0].state_dict(), "old.safetensors")
    proof = ["--exported-from=old.safetensors"] * (exporter == "openvino")
    assert_refilled(exported(graphs.oddities, exporter), model, graphs.oddities, *proof)


@every_exporter
@pytest.mark.parametrize("kept", ["lm_head", "model.embed_tokens"])
def test_exclude_keeps_one_of_two_tied_weights(exporter, kept):
    model = tuned(graphs.llama)
    if kept != "lm_head":
        weights = {name: each.clone() for name, each in model.state_dict().items()}
        save_file(weights, "tuned.safetensors")
    model.get_submodule(kept).weight = trained(graphs.llama)[0].lm_head.weight
    source = exported(graphs.llama, exporter, trained)
    told = assert_refilled(source, model, graphs.llama, f"--exclude={kept}.*")
    assert f"kept the graph's own values: '{kept}.weight'" in told
    assert "matches none" not in told


def test_a_glob_in_another_naming_than_the_graphs_is_reported():
    tuned(graphs.unet)
    convert("tuned.safetensors", "original.safetensors", "--layout", "original")
    source = exported(graphs.unet, "torchscript")
    line = refilling(source, "--exclude=*time_embed.0.*", weights="original.safetensors")
    assert "matches none" in run(*line).stderr


@pytest.mark.parametrize("kind", ["f16", "int8"])
@pytest.mark.parametrize("suffix", [".onnx", ".xml"])
def test_shrinking_takes_every_products_matrix_and_names_what_it_leaves(suffix, kind):
    random = np.random.default_rng(0)
    left, mixer, offset, x = random.normal(size=(4, 32, 32)).astype(np.float32)
    nodes = [
        helper.make_node("MatMul", ["left", "x"], ["a"]),
        helper.make_node("Einsum", ["a", "mixer"], ["b"], equation="ij,kj->ik"),
        helper.make_node("Add", ["b", "offset"], ["y"]),
    ]
    tensors = {"left": left, "mixer": mixer, "offset": offset}
    graphs.save_onnx("in.onnx", nodes, [value("x", x)], [value("y", x)], tensors)
    openvino.save_model(openvino.Core().read_model("in.onnx"), "in.xml", compress_to_fp16=False)

    plan = convert(f"in{suffix}", f"out{suffix}", "--type", kind)
    types = {each["name"]: each["dtype"] for each in plan["tensors"]}
    assert [types[name] for name in tensors] == ["F16", "F16", "F32"]
    notes = "\n".join(plan["notes"])
    assert "takes as its weight: 'offset'" in notes
    assert ("no quantized form: 'left', 'mixer'" in notes) == (kind == "int8")
    expected = left.astype(np.float16) @ x @ mixer.astype(np.float16).T + offset
    assert_computes(f"out{suffix}", {"x": x}, expected, 2e-4)
