"""LoRAs in exported graphs, judged by what the model computes with PEFT's adapter on it."""

from pathlib import Path

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import save_file

from support import graphs
from support.adapters import mixed_config, pair, with_peft
from support.command import convert, refused, run
from support.graphs import EXPORTERS, assert_computes, exported, inputs_of, torch_output


def adapt(model, **changes):
    adapted = with_peft(model, mixed_config(model, **changes))
    adapted.save_pretrained("adapter")
    return adapted


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_unet_takes_another_checkpoint_and_a_lora(exporter):
    model = graphs.tuned(graphs.unet)
    expected = torch_output(adapt(model), graphs.unet)
    assert np.abs(expected - torch_output(model, graphs.unet)).max() > 0.1
    source = exported(graphs.unet, exporter)
    output = f"out{source.suffix}"
    convert(source, output, "--weights", "tuned.safetensors", "--lora", "adapter")
    assert_computes(output, inputs_of(graphs.unet), expected)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_kohya_dora_goes_into_the_graphs_own_weights(exporter):
    adapted = adapt(graphs.fresh(graphs.unet)[0], use_dora=True)
    run("lora", "convert", "adapter", "kohya.safetensors", "--dialect", "kohya")
    source = exported(graphs.unet, exporter)
    convert(source, f"out{source.suffix}", "--lora", "kohya.safetensors")
    expected = torch_output(adapted, graphs.unet)
    assert_computes(f"out{source.suffix}", inputs_of(graphs.unet), expected)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_layer_that_is_called_twice_changes_in_both_places(exporter):
    model = graphs.fresh(graphs.oddities)[0]
    adapted = with_peft(model, peft.LoraConfig(r=4, target_modules=["twice", "seq.0"]))
    adapted.save_pretrained("adapter")
    source = exported(graphs.oddities, exporter)
    convert(source, f"out{source.suffix}", "--lora", "adapter")
    expected = torch_output(adapted, graphs.oddities)
    assert_computes(f"out{source.suffix}", inputs_of(graphs.oddities), expected)


def layers(path, **weights):
    """The sum of x @ w.T over named Linear layers, as TorchScript exports them."""
    x = np.eye(len(next(iter(weights.values()))), dtype=np.float32)
    make = graphs.helper.make_node
    nodes = [
        make("MatMul", ["x", f"onnx::MatMul_{i}"], [name], f"/{name.replace('_', '/')}/MatMul")
        for i, name in enumerate(weights)
    ]
    arrays = {f"onnx::MatMul_{i}": each.T.numpy() for i, each in enumerate(weights.values())}
    nodes.append(make("Sum", list(weights), ["y"]))
    graphs.save_onnx(path, nodes, [graphs.value("x", x)], [graphs.value("y", x)], arrays)
    return {"x": x}


def test_every_graph_of_a_cut_model_gets_its_modules():
    q, k, e = torch.randn(3, 32, 32)
    x = layers("in/encoder_model.onnx", q=e)
    layers("in/decoder_model.onnx", decoder_q=q, decoder_k=k)
    layers("in/decoder_with_past_model.onnx", decoder_q=q)
    stems = ["encoder.q", "decoder.q", "decoder.k"]
    pairs = [pair(stem, 32, 32, seed=2 * i) for i, stem in enumerate(stems)]
    save_file({key: each for keys, _ in pairs for key, each in keys.items()}, "lora.safetensors")
    convert("in", "out/", "--lora", "lora.safetensors")
    e, q, k = (weight + change for weight, (_, change) in zip((e, q, k), pairs, strict=True))
    for name, weight in {"encoder": e, "decoder": q + k, "decoder_with_past": q}.items():
        assert_computes(f"out/{name}_model.onnx", x, weight.T.numpy())


def test_a_cut_model_takes_the_tokenizer_of_an_adapter_for_its_head():
    layers("in/encoder_model.onnx", q=torch.randn(32, 32))
    layers("in/decoder_model.onnx", output=torch.randn(32, 32))
    Path("in/tokenizer.json").write_text('"old"')
    Path("lora").mkdir()
    Path("lora/tokenizer.json").write_text('"new"')
    save_file(pair("output", 32, 32)[0], "lora/head.safetensors")
    convert("in", "out/", "--lora", "lora")
    assert Path("out/tokenizer.json").read_text() == '"new"'


@pytest.mark.parametrize(("kind", "tolerance"), [("f16", 0.005), ("int8", 0.04), ("int4", 0.6)])
def test_a_shrunk_graph_is_patched_and_shrunk_again(kind, tolerance):
    weight = torch.randn(32, 32, generator=torch.Generator().manual_seed(5))
    x = layers("in.onnx", fc=weight)
    tensors, change = pair("fc", 32, 32, size=0.5)
    save_file(tensors, "lora.safetensors")
    small = convert("in.onnx", "small.onnx", "--type", kind)
    patched = convert("small.onnx", "out.onnx", "--lora", "lora.safetensors")
    assert patched["types"] == small["types"]
    assert patched["survived"] == pytest.approx(1, abs=0.05)
    assert_computes("out.onnx", x, (weight + change).T.numpy(), tolerance)


@pytest.mark.parametrize(("kind", "size"), [("int8", 0.002), ("int4", 0.03)])
def test_a_change_far_below_a_step_outlasts_the_rounding(kind, size):
    generator = torch.Generator().manual_seed(5)
    weight, up, down = (
        torch.randn(*each, generator=generator) for each in [(256, 256), (256, 1), (1, 256)]
    )
    x = layers("in.onnx", fc=weight)
    save_file({"fc.lora_B.weight": size * up, "fc.lora_A.weight": down}, "lora.safetensors")
    convert("in.onnx", "small.onnx", "--type", kind)
    convert("small.onnx", "out.onnx", "--lora", "lora.safetensors")
    before, after = (
        graphs.run_in("onnxruntime", each, x, exact=True)[0] for each in ("small.onnx", "out.onnx")
    )
    change = (size * up @ down).T.numpy()
    assert np.vdot(after - before, change) / np.vdot(change, change) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_kernel_with_a_norm_folded_in_takes_no_lora(exporter):
    model = graphs.trained(graphs.batch_normed)[0]
    adapt(model)
    source = exported(graphs.batch_normed, exporter, graphs.trained)
    assert "conv" in refused("convert", source, f"out{source.suffix}", "--lora", "adapter")
