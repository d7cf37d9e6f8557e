"""Other people's graphs, against the outputs that were published with them."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import openvino
import pytest
from onnx import numpy_helper

from support.command import run
from support.graphs import RUNTIMES, run_in
from support.running import run_graph, runtimes_of_this_environment

__all__ = ["runtimes_of_this_environment"]


@pytest.fixture(scope="module")
def samples(request):
    return request.config.invocation_params.dir / Path(request.config.getoption("samples"))


def assert_reproduced(actual, expected):
    scale = np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, atol=2e-6 * scale, rtol=0, strict=True)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", ["mnist_cntk", "float8_dequantize"])
def test_outputs_published_as_onnx_tensors(samples, name, runtime):
    graph = samples / f"onnx/{name}.onnx"
    ports = onnxruntime.InferenceSession(graph).get_inputs()
    inputs = [
        f"--input={port.name}={samples}/onnx/{name}.input_{i}.pb" for i, port in enumerate(ports)
    ]
    run("run", graph, *inputs, "--output=out.npy", "--runtime", runtime)
    expected = numpy_helper.to_array(onnx.load_tensor(samples / f"onnx/{name}.output_0.pb"))
    assert_reproduced(np.load("out.npy"), expected)


@pytest.mark.parametrize(
    ("name", "runtime"),
    [("qlstm_scan", "onnxruntime"), *(("keras_tf2onnx", runtime) for runtime in RUNTIMES)],
)
def test_outputs_published_as_arrays(samples, name, runtime):
    given, expected = np.load(samples / f"onnx/{name}.io.npz").values()
    np.save("in.npy", given)
    run(
        "run",
        samples / f"onnx/{name}.onnx",
        "--input=in.npy",
        "--output=out.npy",
        "--runtime",
        runtime,
    )
    assert_reproduced(np.load("out.npy"), expected)


@pytest.mark.parametrize(
    ("file", "runtime"),
    [
        *(("onnx/mnist_external/mnist.onnx", runtime) for runtime in RUNTIMES),
        ("openvino/mnist_v10.xml", "openvino"),
        ("openvino/face_detection_v11.xml", "openvino"),
        ("openvino/dummy_f64_v11.xml", "openvino"),
    ],
)
def test_the_rest_give_what_the_python_package_gives(samples, file, runtime):
    (port,) = openvino.Core().read_model(samples / file).inputs
    shape = [max(each.min_length, 1) for each in port.partial_shape]
    given = np.random.default_rng(0).uniform(0, 1, shape).astype(port.element_type.to_dtype())
    outputs = run_graph(samples / file, {"only": given}, "--runtime", runtime)
    expected = run_in(runtime, samples / file, {port.any_name: given})
    for actual, each in zip(outputs.values(), expected, strict=True):
        assert_reproduced(actual, each)
