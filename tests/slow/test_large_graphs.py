"""Graphs at the size where protobuf ends, and real architectures at their real sizes."""

import os
import shutil

import numpy as np
import onnx
import pytest
import torch
import transformers
from onnx import helper
from safetensors.numpy import save_file

from support import graphs
from support.command import convert, download, peak_mib, refused

SIDE, LAYERS = 8192, 9


@pytest.fixture(autouse=True)
def _free_the_disk(tmp_path):
    yield
    shutil.rmtree(tmp_path)


def test_a_graph_that_grows_past_2_gib():
    """Its weights are F16 and inside it, as [in, out] under names that tell nothing."""
    random = np.random.default_rng(0)
    base = (random.standard_normal((SIDE, SIDE), np.float32) / SIDE**0.5).astype(np.float16)
    nodes, old, new = [], {}, {}
    for i in range(LAYERS):
        old[f"onnx::MatMul_{i}"] = base
        new[f"layers.{i}.weight"] = np.roll(base, i + 1, axis=0)
        nodes += [
            helper.make_node("Cast", [f"onnx::MatMul_{i}"], [f"w{i}"], to=onnx.TensorProto.FLOAT),
            helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"], f"/layers.{i}/MatMul"),
        ]
    x = random.standard_normal((2, SIDE), np.float32)
    graphs.save_onnx(
        "in.onnx", nodes, [graphs.value("x0", x)], [graphs.value(f"x{LAYERS}", x)], old
    )
    save_file(new, "new.safetensors")
    expected = x
    for weight in new.values():
        expected = expected @ weight.astype(np.float32).T
    del old, new

    options = ["--weights", "new.safetensors", "--type", "f32", "--threads", "16"]
    assert peak_mib("convert", "in.onnx", "out.onnx", *options) < 512
    assert os.path.getsize("out.onnx_data") > 2**31
    graphs.assert_computes("out.onnx", {"x0": x}, expected)

    assert peak_mib("convert", "out.onnx", "out.onnx", "--force", "--type", "int8") < 512
    graphs.assert_computes("out.onnx", {"x0": x}, expected, 0.2)


@pytest.mark.parametrize("exporter", graphs.EXPORTERS)
def test_t5s_encoder_takes_a_whole_checkpoint_and_a_gguf(exporter):
    folder = download("google/flan-t5-small")
    model = transformers.T5EncoderModel.from_pretrained(folder).eval()
    inputs = {"input_ids": torch.tensor([[37, 1712, 19, 30, 8, 6928, 1]])}
    with torch.no_grad():
        expected = model(**inputs)[0].numpy()
        for parameter in model.parameters():
            parameter *= 1 + 0.05 * torch.randn_like(parameter)
    # Where the length is fixed, the exporter folds the position bias.
    length = {"dynamic_axes": {"input_ids": {1: "length"}}} if exporter == "torchscript" else {}
    source = graphs.export(model, inputs, exporter, f"in{graphs.extension(exporter)}", **length)
    output = f"out{graphs.extension(exporter)}"
    if exporter == "dynamo":
        assert "relative_attention_bias" in refused("convert", source, output, "--weights", folder)
        return
    convert(folder, "t5.gguf", "--type", "f32")
    for weights in (folder, "t5.gguf"):
        convert(source, output, "--weights", weights)
        graphs.assert_computes(output, {"input_ids": inputs["input_ids"].numpy()}, expected)
