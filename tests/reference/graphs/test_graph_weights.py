"""Exported graphs give up their weights and take new ones, judged by what PyTorch computes."""

import os

import numpy as np
import onnx
import openvino
import pytest
import torch
from safetensors.torch import load_file, save_file

from support import graphs
from support.command import CACHE, convert, refused, report, run
from support.graphs import (
    EXPORTERS,
    assert_computes,
    exported,
    fresh,
    inputs_of,
    outputs_everywhere,
    torch_output,
    trained,
    tuned,
)

every_exporter = pytest.mark.parametrize("exporter", EXPORTERS)


def refill(source, *options, weights="tuned.safetensors"):
    output = f"out{source.suffix}"
    result = run("convert", source, output, "--force", "--weights", weights, *options)
    assert "warning" not in result.stderr
    return output


def assert_is(path, model, make):
    assert_computes(path, inputs_of(make), torch_output(model, make))


@every_exporter
@pytest.mark.parametrize("make", [graphs.unet, graphs.oddities])
def test_a_fresh_export_takes_a_checkpoint(make, exporter):
    """Its equal norms are merged into one constant, or dropped."""
    model = tuned(make)
    output = refill(exported(make, exporter))
    assert_is(output, model, make)

    # What was written has lost no name, and so gives up its weights and takes others in turn.
    convert(output, "back.safetensors")
    back = load_file("back.safetensors")
    for name, parameter in model.named_parameters():
        assert torch.equal(back[name], parameter), name
    save_file(trained(make)[0].state_dict(), "other.safetensors")
    convert(output, output, "--weights", "other.safetensors")
    assert_is(output, trained(make)[0], make)


@every_exporter
def test_weights_come_out_as_pytorch_has_them(exporter):
    convert(exported(graphs.unet, exporter), "out.safetensors")
    found = load_file("out.safetensors")
    for name, parameter in fresh(graphs.unet)[0].named_parameters():
        is_dropped = exporter == "openvino" and ".transformer_blocks.0.norm" in name
        assert name not in found if is_dropped else torch.equal(found[name], parameter), name


@every_exporter
def test_a_language_model_with_a_tied_head(exporter):
    model = tuned(graphs.llama)
    assert_is(refill(exported(graphs.llama, exporter, trained)), model, graphs.llama)


@pytest.mark.parametrize(("make", "state"), [(graphs.gpt2, fresh), (graphs.bert, trained)])
def test_matrices_that_lie_the_other_way_and_a_bias_on_loan(make, state):
    model = tuned(make)
    assert_is(refill(exported(make, "openvino", state)), model, make)


def test_a_square_matrix_is_turned_as_its_values_show():
    """Its node's name is that of a Linear layer, but the module multiplies by it as it is."""
    weight = torch.randn(32, 32)
    node = onnx.helper.make_node("MatMul", ["x", "onnx::MatMul_1"], ["y"], "/mix/MatMul")
    ports = [[graphs.value(name, weight.numpy())] for name in "xy"]
    graphs.save_onnx("in.onnx", [node], *ports, {"onnx::MatMul_1": weight.numpy()})
    save_file({"mix.weight": weight + 0.01}, "new.safetensors")
    convert("in.onnx", "out.onnx", "--weights", "new.safetensors")
    assert_computes("out.onnx", {"x": np.eye(32, dtype=np.float32)}, weight.numpy() + 0.01)


def test_an_export_without_constant_folding():
    source = exported(graphs.oddities, "torchscript", do_constant_folding=False)
    assert "Transpose" in {node.op_type for node in onnx.load(source).graph.node}
    model = tuned(graphs.oddities)
    assert_is(refill(source), model, graphs.oddities)


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_an_ir_that_was_made_from_onnx(exporter, tmp_path):
    source = exported(graphs.oddities, exporter, trained)
    openvino.save_model(openvino.convert_model(source), "in.xml", compress_to_fp16=False)
    model = tuned(graphs.oddities)
    if exporter == "torchscript":
        assert_is(refill(tmp_path / "in.xml"), model, graphs.oddities)
    else:
        # The conversion drops dynamo's record of the modules.
        error = refused("convert", "in.xml", "out.xml", "--weights", "tuned.safetensors")
        assert "no constant for" in error


def test_a_graph_whose_nodes_tell_nothing():
    graph = onnx.load(exported(graphs.oddities, "torchscript", trained))
    for number, node in enumerate(graph.graph.node):
        node.name = f"{node.op_type}_{number}"
    onnx.save(graph, "in.onnx")
    model = tuned(graphs.oddities)
    notes = convert("in.onnx", "out.onnx", "--weights", "tuned.safetensors")["notes"]
    assert "by their values: 'twice.weight', 'seq.0.weight', 'head.weight'" in notes[-1]
    assert_is("out.onnx", model, graphs.oddities)


def test_a_checkpoint_in_the_original_naming_as_gguf():
    model = tuned(graphs.unet)
    convert("tuned.safetensors", "unet.gguf", "--layout", "original", "--type", "f32")
    assert "input_blocks" in run("inspect", "unet.gguf").stdout
    assert_is(refill(exported(graphs.unet, "dynamo"), weights="unet.gguf"), model, graphs.unet)


def test_a_quantized_gguf_gives_its_decoded_values():
    model = tuned(graphs.unet)
    assert (
        "Q8_0"
        in convert("tuned.safetensors", "q.gguf", "--type", "q8_0", "--layout", "keep")["types"]
    )
    convert("q.gguf", "decoded.safetensors", "--type", "f32", "--layout", "keep")
    model.load_state_dict(load_file("decoded.safetensors"))
    output = refill(exported(graphs.unet, "torchscript"), weights="q.gguf")
    assert_is(output, model, graphs.unet)


def test_a_prefix_and_a_head_that_the_graph_lacks():
    model = tuned(graphs.oddities)
    wrapped = {f"trunk.{name}": each for name, each in model.state_dict().items()}
    save_file(wrapped | {"classifier.weight": torch.ones(3, 32)}, "wrapped.safetensors")
    source = exported(graphs.oddities, "dynamo")
    notes = convert(source, "out.onnx", "--weights", "wrapped.safetensors")["notes"]
    assert "bound 15 parameters of wrapped.safetensors" in notes
    assert "no graph uses 1 tensor: 'classifier.weight'" in notes
    assert_is("out.onnx", model, graphs.oddities)


def test_weights_that_stay_are_named():
    model = tuned(graphs.oddities)
    source = exported(graphs.oddities, "dynamo")
    options = ["--weights", "tuned.safetensors", "--exclude", "head.*"]
    told = run("convert", source, "out.onnx", *options).stderr
    assert "kept the graph's own values: 'head.weight'" in told
    model.head = fresh(graphs.oddities)[0].head
    assert_is("out.onnx", model, graphs.oddities)


@pytest.mark.parametrize(
    ("make", "exporter", "name"),
    [
        *((graphs.batch_normed, exporter, "'bn.") for exporter in EXPORTERS),
        (graphs.gpt2, "dynamo", "'transformer.wpe.weight'"),
        (graphs.gemma, "openvino", "input_layernorm.weight'"),
    ],
)
def test_what_was_folded_away_is_refused_by_name(make, exporter, name):
    tuned(make)
    source = exported(make, exporter, trained)
    error = refused("convert", source, f"out{source.suffix}", "--weights", "tuned.safetensors")
    assert name in error
    assert "folded" in error


@every_exporter
def test_a_folded_kernel_does_not_pass_for_the_parameter(exporter):
    convert(exported(graphs.batch_normed, exporter, trained), "out.safetensors")
    found = load_file("out.safetensors")
    assert "conv.weight" not in found
    assert "fc.weight" in found


def test_other_architectures_are_refused():
    source = exported(graphs.oddities, "torchscript")
    weights = tuned(graphs.oddities).state_dict()
    save_file(weights | {"head.weight": torch.ones(16, 32)}, "narrow.safetensors")
    error = refused("convert", source, "out.onnx", "--weights", "narrow.safetensors")
    assert "'head.weight' is F32 [16, 32], but the graph takes F32 [32, 32]" in error
    save_file({"unrelated.weight": torch.ones(7, 7)}, "other.safetensors")
    assert "no weight of" in refused("convert", source, "o.onnx", "--weights", "other.safetensors")
    error = refused("convert", "other.safetensors", "o.pt", "--weights", "other.safetensors")
    assert "not an ONNX or OpenVINO graph" in error


def size_of(plan):
    return sum(each["bytes"] for each in plan["tensors"])


@pytest.mark.parametrize(
    ("make", "state", "exporter"),
    [
        *((graphs.unet, fresh, exporter) for exporter in EXPORTERS),
        (graphs.llama, trained, "torchscript"),
        (graphs.llama, trained, "openvino"),
    ],
)
@pytest.mark.parametrize(
    ("kind", "share", "error"), [("f16", 0.53, 1e-3), ("int8", 0.33, 0.01), ("int4", 0.32, 0.1)]
)
def test_shrunk_graphs_compute_with_the_weights_that_they_report(
    make, state, exporter, kind, share, error
):
    source = exported(make, exporter, state)
    output = f"out{source.suffix}"
    plan = convert(source, output, "--type", kind)
    assert size_of(plan) < share * plan["input_bytes"] * (1.3 if make is graphs.llama else 1)
    assert 0 < plan["relative_error"] < error

    model = state(make)[0]
    if make is graphs.llama:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    exact = torch_output(model, make)
    convert(output, "back.safetensors", "--type", "f32")
    back = load_file("back.safetensors")
    model.load_state_dict(back, strict=False)
    expected = torch_output(model, make)
    assert 0 < np.linalg.norm(expected - exact) < 3 * error * np.linalg.norm(exact)
    # OpenVINO multiplies 4-bit codes by their scales in F16.
    assert_computes(output, inputs_of(make), expected, 2e-3 if kind == "int4" else 1e-4)


@pytest.mark.parametrize("opset", [11, 17])
def test_shrinking_keeps_the_operator_set(opset):
    weight = np.random.default_rng(0).normal(size=(64, 48)).astype(np.float32)
    graphs.save_matmul("in.onnx", weight, opset=opset, ir_version=6)
    for kind, extra, tolerance in [("int8", {}, 0.02), ("int4", {"com.microsoft": 1}, 0.5)]:
        notes = convert("in.onnx", "out.onnx", "--type", kind)["notes"]
        saved = onnx.load("out.onnx")
        assert {each.domain: each.version for each in saved.opset_import} == {"": opset} | extra
        assert saved.ir_version == 6
        assert any("com.microsoft" in note for note in notes) == bool(extra)
        assert_computes("out.onnx", {"x": np.eye(64, dtype=np.float32)}, weight, tolerance)


@pytest.mark.parametrize("kind", ["int8", "int4"])
def test_a_graph_that_computes_in_f16(kind):
    weight = np.random.default_rng(0).normal(size=(64, 48)).astype(np.float16)
    convert(graphs.save_matmul("in.onnx", weight), "out.onnx", "--type", kind)
    for output in outputs_everywhere("out.onnx", {"x": np.eye(64, dtype=np.float16)}):
        np.testing.assert_allclose(output, weight, atol=0.03 if kind == "int8" else 0.5)


@pytest.mark.parametrize("exporter", ["torchscript", "openvino"])
def test_a_shrunk_graph_takes_new_weights_in_its_own_form(exporter):
    source = exported(graphs.unet, exporter)
    tuned(graphs.unet)
    small, first, second = (stem + source.suffix for stem in ("small", "first", "second"))
    convert(source, small, "--type", "int4")
    refilled = convert(small, first, "--weights", "tuned.safetensors")
    at_once = convert(source, second, "--weights", "tuned.safetensors", "--type", "int4")
    assert size_of(refilled) == size_of(at_once)
    inputs = inputs_of(graphs.unet)
    assert_computes(first, inputs, outputs_everywhere(second, inputs)[0], 2e-3)


def test_rules_and_threads():
    source = exported(graphs.unet, "torchscript")
    options = ["--type", "int4", "--rule", "conv_in=keep", "--rule", "to_q=f16"]
    plan = convert(source, "one.onnx", *options, "--threads", "1")
    types = {each["name"]: each["dtype"] for each in plan["tensors"]}
    attention = "down_blocks.0.attentions.0.transformer_blocks.0.attn1"
    chosen = [types[name] for name in ("conv_in.weight", f"{attention}.to_q.weight")]
    assert chosen == ["F32", "F16"]
    convert(source, "many.onnx", *options, "--threads", "5")
    assert os.path.getsize("one.onnx") == plan["bytes"]
    assert onnx.load("one.onnx") == onnx.load("many.onnx")


def test_minilm_goes_back_to_transformers():
    from transformers import BertModel

    name, files = "Xenova/all-MiniLM-L6-v2", ["onnx/model.onnx", "onnx/model_quantized.onnx"]
    folder = CACHE / "models" / name
    for file in ["config.json", *files]:
        if not (folder / file).exists():
            run("pull", name, "--include", file, "--to", folder)
    convert(folder, "out/", "--format", "safetensors")
    model, loading = BertModel.from_pretrained(
        "out", add_pooling_layer=False, output_loading_info=True
    )
    assert not any(loading.values())
    ids = torch.tensor([[101, 7592, 2088, 2003, 2307, 102]])
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    with torch.no_grad():
        expected = model(**inputs)[0].numpy()
    assert_computes(
        folder / files[0], {key: each.numpy() for key, each in inputs.items()}, expected
    )

    # The dynamically quantized export has the same weights, but takes no others.
    found = report("diff", "out", folder / files[1], "--tolerance", "0.2")
    assert 0 < found["relative_error"] < 0.04
    assert "MatMulInteger" in refused("convert", folder / files[1], "q.onnx", "--weights", "out")
