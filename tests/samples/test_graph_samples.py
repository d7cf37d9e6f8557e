"""Other people's graphs, saved again and shrunk, against what runtimes make of the originals."""

from pathlib import Path

import numpy as np
import onnx
import openvino
import pytest
from onnx import numpy_helper

from support.command import convert, tensors
from support.graphs import run_in


@pytest.fixture
def samples(request):
    return Path(request.config.invocation_params.dir, request.config.getoption("samples"))


def published(samples, name):
    if name == "mnist_cntk":
        files = [samples / f"onnx/{name}.{side}_0.pb" for side in ("input", "output")]
        return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]
    pair = np.load(samples / f"onnx/{name}.io.npz")
    return pair["input"], pair["output"]


@pytest.mark.parametrize("name", ["mnist_cntk", "keras_tf2onnx", "qlstm_scan"])
@pytest.mark.parametrize(("kind", "tolerance"), [("keep", 1e-6), ("f16", 2e-3), ("int8", 2e-2)])
def test_published_outputs_survive(samples, name, kind, tolerance):
    source = samples / f"onnx/{name}.onnx"
    convert(source, "out.onnx", "--type", kind)
    onnx.checker.check_model("out.onnx")
    before, after = onnx.load(source), onnx.load("out.onnx")
    assert (after.ir_version, after.opset_import) == (before.ir_version, before.opset_import)
    given, expected = published(samples, name)
    (output,) = run_in("onnxruntime", "out.onnx", {before.graph.input[0].name: given})
    np.testing.assert_allclose(output, expected, atol=tolerance * np.abs(expected).max(), rtol=0)


@pytest.mark.parametrize("name", ["mnist_external/mnist", "int4_qdq", "typed_fields"])
def test_saving_keeps_every_stored_tensor(samples, name):
    source = samples / f"onnx/{name}.onnx"
    convert(source, "out.onnx")
    assert tensors("out.onnx", "--raw", "--hash") == tensors(source, "--raw", "--hash")
    pairs = zip(*(onnx.load(path).graph.initializer for path in (source, "out.onnx")), strict=True)
    for before, after in pairs:
        assert numpy_helper.to_array(before).tobytes() == numpy_helper.to_array(after).tobytes()


@pytest.mark.parametrize("name", ["mnist_v10", "face_detection_v11", "dummy_f64_v11"])
@pytest.mark.parametrize(("kind", "tolerance"), [("keep", 0), ("f16", 5e-3)])
def test_an_ir_computes_the_same(samples, name, kind, tolerance):
    source = samples / f"openvino/{name}.xml"
    convert(source, "out.xml", "--type", kind)
    port = openvino.Core().read_model(source).input()
    shape = [size.get_length() if size.is_static else 2 for size in port.partial_shape]
    given = np.random.default_rng(0).random(shape).astype(port.element_type.to_dtype())
    expected, output = (run_in("openvino", path, [given])[0] for path in (source, "out.xml"))
    if name.startswith("face") and kind != "keep":
        # Detections of nearly equal score trade places, so only the best scores are compared.
        expected, output = expected[..., :50, 2], output[..., :50, 2]
    np.testing.assert_allclose(output, expected, atol=tolerance * np.abs(expected).max(), rtol=0)
