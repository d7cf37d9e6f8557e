"""A graph takes new weights only if each of its constants is accounted for."""

import json
from pathlib import Path

import numpy as np
import onnx
import openvino
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

import weightcast
from support import graphs
from support.adapters import pair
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
)

every_exporter = pytest.mark.parametrize("exporter", EXPORTERS)


class _Fusion(nn.Module):
    """EfficientDet's, whose weights start as ones."""

    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.ones(16))

    def forward(self, x):
        return x * self.w / self.w.sum()


class _Demodulated(nn.Linear):
    def forward(self, x):
        return super().forward(x).tanh() / self.weight.norm(dim=1)


class _Equalised(nn.Linear):
    def forward(self, x):
        return functional.linear(x, self.weight * 0.875, self.bias)


class _Buffered(nn.Module):
    def __init__(self):
        super().__init__()
        self.noise = torch.linspace(0, 9, 16).sin()

    def forward(self, x):
        return x * self.noise.exp()


class _Net(nn.Module):
    def __init__(self, middle):
        super().__init__()
        self.fc, self.middle, self.head = nn.Linear(16, 16), middle, nn.Linear(16, 4)

    def forward(self, x):
        return (self.head(self.middle(self.fc(x).tanh()).tanh()),)


def _net(middle, *arguments):
    return lambda: (_Net(middle(*arguments)), {"x": torch.randn(2, 5, 16)})


plain, fusion, buffered = _net(nn.Linear, 16, 16), _net(_Fusion), _net(_Buffered)
demodulated, equalised = _net(_Demodulated, 16, 16), _net(_Equalised, 16, 16)


def retrained(make):
    """Has nothing in common with the exported weights, which are saved too."""
    save_file({k: v.clone() for k, v in trained(make)[0].state_dict().items()}, "old.safetensors")
    model = fresh(make)[0]
    torch.manual_seed(1)
    for parameter in model.parameters():
        parameter.data = torch.randn_like(parameter) / 6
    save_file({k: v.clone() for k, v in model.state_dict().items()}, "tuned.safetensors")
    return model


def refilling(source, *options):
    output = f"out{Path(source).suffix}"
    return ["convert", source, output, "--force", "--weights=tuned.safetensors", *options]


def assert_refilled(source, model, make, *options):
    run(*refilling(source, *options))
    assert_computes(f"out{source.suffix}", inputs_of(make), torch_output(model, make))


@every_exporter
@pytest.mark.parametrize(
    ("make", "state"),
    [(fusion, fresh), (fusion, trained), (demodulated, trained), (equalised, trained)],
    ids=["untrained sum", "sum", "norm", "factor"],
)
def test_a_fold_is_refused_until_its_parameter_is_shown_to_stay(make, state, exporter):
    source = exported(make, exporter, state)
    if exporter == "torchscript" and make is not equalised:
        assert_refilled(source, tuned(make), make)  # This export keeps sums and norms.
        return
    for change, options in [(retrained, []), (tuned, []), (tuned, ["--exported-from=old.st"])]:
        model = change(make)
        save_file(state(make)[0].state_dict(), "old.st")
        error = refused(*refilling(source, *options))
        assert change is retrained or "'middle." in error
    model.middle = state(make)[0].middle
    assert_refilled(source, model, make, "--exclude=middle.*")
    save_file(model.state_dict(), "tuned.safetensors")
    assert_refilled(source, model, make, "--exported-from=old.st")


@every_exporter
def test_unrelated_weights_for_unknown_code_need_a_record_or_a_proof(exporter):
    source, model = exported(plain, exporter, trained), retrained(plain)
    if exporter == "dynamo":
        assert_refilled(source, model, plain)
    else:
        assert "--exported-from" in refused(*refilling(source))
    assert_refilled(source, model, plain, "--exported-from=old.safetensors")
    assert_refilled(source, model, plain, "--not-folded=*")
    error = refused(*refilling(source, "--exported-from=tuned.safetensors"))
    assert "names another checkpoint" in error


@pytest.mark.parametrize("exporter", ["torchscript", "openvino"])
@pytest.mark.parametrize("make", [graphs.bert, graphs.gpt2])
def test_a_librarys_model_takes_unrelated_weights(make, exporter):
    assert_refilled(exported(make, exporter, trained), retrained(make), make)


def _altered_bert():
    model, inputs = graphs.bert()
    model.bert.encoder.layer[0].attention.self.query = _Demodulated(32, 32)
    return model, inputs


def test_a_layer_that_was_replaced_in_a_librarys_model_is_not_trusted():
    tuned(_altered_bert)
    assert "query.weight'" in refused(*refilling(exported(_altered_bert, "openvino", trained)))


def test_shrinking_does_not_pass_a_folded_weight_off_as_the_parameter():
    convert(exported(equalised, "torchscript", trained), "small.onnx", "--type=f16")
    retrained(equalised)
    assert "'middle.weight'" in refused(*refilling("small.onnx"))


def test_a_constant_of_unknown_origin_can_be_declared_independent():
    source, model = exported(buffered, "openvino", trained), tuned(buffered)
    assert "--not-folded" in refused(*refilling(source))
    assert_refilled(source, model, buffered, "--not-folded=middle.*")
    assert_refilled(exported(buffered, "torchscript", trained), model, buffered)


@every_exporter
@pytest.mark.parametrize("lost", ["head.", "middle.bias"])
def test_a_checkpoint_that_lacks_a_parameter_is_refused(exporter, lost):
    source, model, old = exported(plain, exporter, trained), tuned(plain), trained(plain)[0]
    weights = model.state_dict()
    save_file({k: v for k, v in weights.items() if not k.startswith(lost)}, "tuned.safetensors")
    for line in (refilling(source), ["run", source, "--properties", "--weights=tuned.safetensors"]):
        assert f"has nothing for '{lost}" in refused(*line)
    stays = {k: v for k, v in old.state_dict().items() if k.startswith(lost)}
    model.load_state_dict(weights | stays)
    assert_refilled(source, model, plain, f"--exclude={lost}*")


def test_a_checkpoint_with_more_blocks_or_other_settings_is_refused():
    source = exported(graphs.llama, "torchscript", trained)
    tuned(graphs.llama)
    weights = load_file("tuned.safetensors")
    deeper = {k.replace(".0.", ".1."): v + 1 for k, v in weights.items() if ".0." in k}
    save_file(weights | deeper, "deeper.safetensors")
    assert "layers.1." in refused("convert", source, "o.onnx", "--weights=deeper.safetensors")

    for folder, theta in [("graph", 10000), ("long", 500000)]:
        Path(folder).mkdir()
        Path(folder, "config.json").write_text(json.dumps({"rope_theta": theta}))
    Path("graph/model.onnx").write_bytes(source.read_bytes())
    save_file(weights, "long/model.safetensors")
    assert "rope_theta 10000" in refused("convert", "graph", "out/", "--weights=long")


@pytest.mark.parametrize("exporter", ["dynamo", "openvino"])
def test_a_lora_does_not_change_a_weight_whose_norm_is_folded(exporter):
    source, model = exported(demodulated, exporter, trained), trained(demodulated)[0]
    save_file(pair("middle", 16, 16)[0], "middle.safetensors")
    output = f"out{source.suffix}"
    for line in (["convert", source, output], ["run", source, "--properties"]):
        assert "from 'middle.weight'" in refused(*line, "--lora=middle.safetensors")
    tensors, change = pair("fc", 16, 16)
    save_file(tensors, "fc.safetensors")
    convert(source, output, "--lora=fc.safetensors")
    model.fc.weight.data += change
    assert_computes(output, inputs_of(demodulated), torch_output(model, demodulated))


def test_python_takes_the_same_facts():
    source, model = exported(plain, "torchscript", trained), retrained(plain)
    inputs, expected = inputs_of(plain), torch_output(model, plain)
    with pytest.raises(weightcast.UnsupportedError, match="exported-from"):
        weightcast.convert(source, "out.onnx", weights="tuned.safetensors")
    for fact in ({"exported_from": "old.safetensors"}, {"not_folded": "*"}):
        weightcast.convert(source, "out.onnx", weights="tuned.safetensors", force=True, **fact)
        assert_computes("out.onnx", inputs, expected)
        session = weightcast.Session.from_pretrained(source, weights="tuned.safetensors", **fact)
        np.testing.assert_allclose(session(**inputs)["out"], expected, atol=1e-4)


def test_paths_and_unset_keys_leave_a_graph():
    graph = onnx.load(exported(plain, "dynamo", trained))
    graph.graph.node[0].doc_string = "/home/ada/work/net.py(12): forward"
    graph.graph.node[0].metadata_props.add(key="trace", value='File "/home/ada/net.py", line 3')
    onnx.helper.set_model_props(graph, {"note": "draft", "author": "Ada"})
    onnx.save(graph, "in.onnx")
    ir = openvino.convert_model("in.onnx")
    for key, value in {"source": "/home/ada/net.pt", "note": "draft", "author": "Ada"}.items():
        ir.set_rt_info(value, key)
    openvino.save_model(ir, "in.xml", compress_to_fp16=False)
    for suffix in (".onnx", ".xml"):
        convert(f"in{suffix}", f"out{suffix}", "--unset=*note")
        written = Path(f"out{suffix}").read_bytes()
        assert [word in written for word in (b"/home/ada", b"draft", b"Ada")] == [0, 0, 1]
        assert_computes(f"out{suffix}", inputs_of(plain), torch_output(trained(plain)[0], plain))
