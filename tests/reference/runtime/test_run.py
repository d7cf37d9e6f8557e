"""`run`, against the Python packages of both runtimes."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import openvino
import openvino.opset13 as ops
import peft
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from support import graphs
from support.command import CACHE, refused, report, run
from support.graphs import RUNTIMES, run_in, save_matmul, save_onnx, value
from support.libraries import TORCH_TYPES, assert_same, load, random_bits, save
from support.running import run_graph, runtimes_of_this_environment

__all__ = ["runtimes_of_this_environment"]

RANDOM = np.random.default_rng(0)
W = RANDOM.standard_normal((64, 32), np.float32)
X = RANDOM.standard_normal((3, 64), np.float32)
on_both = pytest.mark.parametrize("runtime", RUNTIMES)


def assert_close(actual, expected):
    """Closer than BF16 or F16 would come."""
    np.testing.assert_allclose(actual, expected, atol=2e-5, rtol=1e-5, strict=True)


def save_ir(path, outputs, parameters, sinks=()):
    results = [ops.result(output) for output in outputs]
    openvino.save_model(openvino.Model(results, list(sinks), parameters), path, False)
    return path


def save_ir_matmul(path, weight, rows=-1, names=("y",)):
    x = ops.parameter([rows, len(weight)], np.float32, name="x")
    y = ops.matmul(x, ops.constant(weight, name="w"), False, False)
    y.output(0).set_names(set(names))
    return save_ir(path, [y], [x])


def save_difference(path="difference.onnx"):
    """Two inputs that cannot be swapped, and two outputs."""
    nodes = [helper.make_node("Sub", ["a", "b"], ["less"]), helper.make_node("Neg", ["a"], ["a/b"])]
    a, b, less, minus = (value(name, X, ["n", 64]) for name in ["a", "b", "less", "a/b"])
    np.save("a.npy", X)
    np.save("b.npy", 3 * X)
    return save_onnx(path, nodes, [a, b], [less, minus])


@on_both
@pytest.mark.parametrize("file", ["onnx/model.onnx", "onnx/model_quantized.onnx"])
def test_minilm_gives_what_the_python_package_gives(runtime, file):
    folder = CACHE / "models/Xenova/all-MiniLM-L6-v2"
    if not (folder / file).exists():
        run("pull", "Xenova/all-MiniLM-L6-v2", "--include", file, "--to", folder)
    ids = RANDOM.integers(1000, 30000, (2, 16))
    mask = np.arange(16) < np.array([[16], [9]])
    inputs = {"input_ids": ids, "attention_mask": mask.astype(int), "token_type_ids": 0 * ids}
    outputs = run_graph(folder, inputs, "--file", file, "--runtime", runtime)
    assert_close(outputs["last_hidden_state"], run_in(runtime, folder / file, inputs)[0])


@pytest.mark.parametrize(
    ("save_graph", "options", "runtime"),
    [
        (lambda: save_matmul("m.onnx", W), [], "onnxruntime"),
        (lambda: save_matmul("m.onnx", W), ["--runtime=openvino"], "openvino"),
        (lambda: save_ir_matmul("m.xml", W), [], "openvino"),
        (lambda: save_ir_matmul("m.xml", W), ["--device=auto:cpu"], "openvino"),
        (lambda: save_ir_matmul("m.xml", W), ["--device=HETERO:CPU"], "openvino"),
    ],
)
def test_a_graph_runs_on_its_own_runtime_in_f32(save_graph, options, runtime):
    np.save("x.npy", X)
    result = report("run", save_graph(), "--input", "x.npy", "--output", "y.npy", *options)
    assert result["runtime"] == runtime
    assert result["outputs"] == [{"name": "y", "dtype": "F32", "shape": [3, 32]}]
    assert_close(np.load("y.npy"), X @ W)


SHARED_TYPES = "BOOL U8 I8 U16 I16 U32 I32 U64 I64 F64 F32 F16 BF16 F8_E4M3 F8_E5M2 F8_E8M0"
ONNX_NAMES = {
    "F64": "DOUBLE",
    "F32": "FLOAT",
    "F16": "FLOAT16",
    "BF16": "BFLOAT16",
    "F8_E4M3": "FLOAT8E4M3FN",
    "F8_E5M2": "FLOAT8E5M2",
    "F8_E4M3FNUZ": "FLOAT8E4M3FNUZ",
    "F8_E5M2FNUZ": "FLOAT8E5M2FNUZ",
    "F8_E8M0": "FLOAT8E8M0",
}


@on_both
def test_every_element_type_goes_in_and_comes_out(runtime):
    names = SHARED_TYPES.split() + ["F8_E4M3FNUZ", "F8_E5M2FNUZ"] * (runtime == "onnxruntime")
    inputs, outputs, nodes, given, expected = [], [], [], {}, {}
    for name in names:
        spelled = ONNX_NAMES.get(name, name.replace("I", "INT").replace("U", "UINT"))
        kind = getattr(TensorProto, spelled)
        given[name] = torch.tensor([[1.0, 2, 4], [8, 64, 1]]).to(TORCH_TYPES[name])
        # A cast each way shows that the runtime took the bytes for the type that they are.
        nodes += [
            helper.make_node("Cast", [name], [f"{name}.float"], to=TensorProto.FLOAT),
            helper.make_node("Cast", ["floats"], [f"{name}.back"], to=kind),
        ]
        inputs.append(value(name, kind, [2, 3]))
        outputs += [value(f"{name}.float", W, [2, 3]), value(f"{name}.back", kind, [2, 3])]
        expected |= {f"{name}.float": given[name].float(), f"{name}.back": given[name]}
    inputs.append(value("floats", W, [2, 3]))
    save(given | {"floats": given["F32"].clone()}, "in.safetensors")
    save_onnx("m.onnx", nodes, inputs, outputs, opset=24, ir_version=12)
    run("run", "m.onnx", "--input=in.safetensors", "--output=out.safetensors", "--runtime", runtime)
    assert_same(load("out.safetensors"), expected)


@on_both
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 1, 3)])
def test_scalars_and_empty_tensors(runtime, shape):
    x = random_bits(torch.int16, shape).float().numpy()
    ports = [value(name, TensorProto.FLOAT, [None] * len(shape)) for name in "xy"]
    save_onnx("m.onnx", [helper.make_node("Neg", ["x"], ["y"])], ports[:1], ports[1:])
    for options in [[], [f"--shape=x={'x'.join(map(str, shape)) or 'scalar'}"]]:
        outputs = run_graph("m.onnx", {"x": x}, "--runtime", runtime, *options)
        assert_close(outputs["y"], np.asarray(-x))


@pytest.mark.parametrize("suffix", ["npy", "npz", "safetensors", "pt", "gguf", "pb"])
def test_an_input_comes_from_any_file_of_one_tensor(suffix):
    path = Path(f"some=x.{suffix}")
    if suffix == "pb":
        onnx.save_tensor(numpy_helper.from_array(X, "other"), path)
    elif suffix == "npy":
        np.save(path, np.asfortranarray(X.astype(">f4")))
    else:
        save({"other": torch.from_numpy(X)}, path)
    run("run", save_matmul("m.onnx", W), "--input", f"x={path}", "--output", "y.npy")
    assert_close(np.load("y.npy"), X @ W)


@on_both
def test_inputs_and_outputs_go_by_name(runtime):
    line = ["run", save_difference(), "--input=b=b.npy", "--input=a=a.npy", "--runtime", runtime]
    run(*line, "--output", "a/b=minus.npy", "--output", "all.safetensors")
    assert_close(np.load("minus.npy"), -X)
    assert_close(load("all.safetensors")["less"].numpy(), X - 3 * X)
    assert [each["name"] for each in report(*line, "--output=less=l.npy")["outputs"]] == ["less"]
    assert f"{-X[0, 0]:.5g} {-X[0, 1]:.5g}" in run(*line).stdout


def test_an_irs_ports_may_have_several_names_or_none():
    np.save("x.npy", X)
    save_ir_matmul("named.xml", W, names=["y", "product"])
    run("run", "named.xml", "--input=x.npy", "--output=y=1.npy", "--output=product=2.npy")
    assert_close(np.load("1.npy"), np.load("2.npy"))

    b, a = (ops.parameter([-1, 64], np.float32, name=name) for name in "ba")
    for parameter in (a, b):
        parameter.output(0).set_names(set())
    save_ir("bare.xml", [ops.subtract(a, b), ops.negative(b)], [a, b])
    less, minus = run_graph("bare.xml", {"b": 3 * X, "a": X}, "--shape=b=3x64").values()
    assert_close(less, X - 3 * X)
    assert_close(minus, -3 * X)


def test_a_stateful_graph_starts_afresh_at_each_run():
    x = ops.parameter([3, 64], np.float32, name="x")
    total = ops.add(ops.read_value(ops.constant(0 * X), "total", np.float32, [3, 64]), x)
    save_ir("m.xml", [total], [x], [ops.assign(total, "total")])
    request = openvino.Core().compile_model("m.xml", "CPU", graphs.EXACT).create_infer_request()
    assert_close([request.infer(X)[0] for _ in range(2)][1], 2 * X)
    (last,) = run_graph("m.xml", {"x": X}, "--repeat=2").values()
    assert_close(last, X)


def test_an_input_with_a_default_may_be_given_or_not():
    ports = [value("x", X), value("w", W)]
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    save_onnx("m.onnx", [node], ports, [value("y", X @ W)], {"w": W})
    assert_close(run_graph("m.onnx", {"x": X})["y"], X @ W)
    assert_close(run_graph("m.onnx", {"x": X, "w": -W})["y"], X @ -W)
    assert "made a constant" in refused("run", "m.onnx", "--input=inputs.npz", "--runtime=openvino")


def test_an_output_that_is_no_tensor_is_left_out_aloud():
    nodes = [helper.make_node("Neg", ["x"], ["y"]), helper.make_node("SequenceConstruct", "x", "s")]
    sequence = helper.make_tensor_sequence_value_info("s", TensorProto.FLOAT, None)
    save_onnx("m.onnx", nodes, [value("x", X)], [sequence, value("y", X)])
    np.save("x.npy", X)
    assert "'s' is left out" in run("run", "m.onnx", "--input=x.npy").stderr
    assert "--output NAME=FILE" in refused("run", "m.onnx", "--input=x.npy", "--output=o.npz")
    run("run", "m.onnx", "--input=x.npy", "--output=y=o.npz")
    assert list(np.load("o.npz")) == ["y"]
    assert "cannot hold" in refused("run", "m.onnx", "--input=x.npy", "--output=s=s.npy")


BOTH = ["--input=a=a.npy", "--input=b=b.npy"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--input=c=a.npy"], "no input 'c'; the graph has:\n  a: F32 [n, 64]\n  b: F32 [n, 64]"),
        (["--input=a=a.npy"], "also needs:\n  b: F32 [n, 64]"),
        (["--input=a=double.npy"], "wrong type: it is F64 [3, 64], and the graph expects F32 [n"),
        (["--input=a=turned.npy"], "wrong shape: it is F32 [64, 3], and the graph expects F32 [n"),
        (["--input=a.npy"], "say which input"),
        (["--input=a=two.npz"], "holds 2 tensors"),
        ([*BOTH, "--input=a=b.npy"], "given twice"),
        (
            ["--input=a=a.npy", "--input=b=short.npy"],
            "inputs were:\n  a: F32 [3, 64]\n  b: F32 [2,",
        ),
        (["--input=a=a.npy", "--input=b=short.npy", "--runtime=openvino"], "expects:\n  a: F32 [n"),
        ([*BOTH, "--output=more=o.npy"], "no output 'more'; the graph has:\n  less: F32"),
        ([*BOTH, "--output=o.npy"], "put NAME= before it"),
        ([*BOTH, "--output=a.npy"], "an input of this job"),
        ([*BOTH, "--shape=a=3x5"], "cannot be fixed at [3, 5]: it is F32 [n, 64]"),
        ([*BOTH, "--shape=a=4x64"], "the graph expects F32 [4, 64]"),
        ([*BOTH, "--shape=a=3x64", "--shape=b=2x64"], "'n' cannot be fixed at both 3 and 2"),
        ([*BOTH, "--shape=a=3xn"], "takes sizes"),
        ([*BOTH, "--runtime=torch"], "use onnxruntime or openvino"),
        ([*BOTH, "--device=CUDA"], "no device 'CUDA', only Azure, CPU"),
        ([*BOTH, "--device=TPU", "--runtime=openvino"], "'TPU', and OpenVINO has CPU"),
        ([*BOTH, "--precision=bf16"], "the graph's own types"),
        ([*BOTH, "--precision=q4_k"], "use f32, f16, bf16 or native"),
        ([*BOTH, "--option=speed=11"], "no option 'speed'"),
        ([*BOTH, "--option=execution_mode=fast"], "takes sequential, parallel"),
        ([*BOTH, "--option=SPEED=11", "--runtime=openvino"], "SPEED"),
    ],
)
def test_what_is_wrong_is_explained(options, message):
    np.save("double.npy", X.astype(float))
    np.save("turned.npy", X.T)
    np.save("short.npy", X[:2])
    np.savez("two.npz", X, X)
    assert message in refused("run", save_difference(), *options)


def test_an_irs_limits_are_explained():
    np.save("x.npy", X)
    save_ir_matmul("m.xml", W, openvino.Dimension(1, 2))
    assert "expects F32 [1..2, 64]" in refused("run", "m.xml", "--input=x.npy")
    assert "--runtime openvino" in refused("run", "m.xml", "--properties", "--runtime=onnxruntime")


@on_both
def test_a_folder_here_or_on_the_hub_with_external_data(runtime, hub):
    outside = {"save_as_external_data": True, "location": "data", "size_threshold": 0}
    save_matmul("export/encoder_model.onnx", W, **outside)
    save_matmul("export/decoder_model.onnx", -W)
    hub.add("me/export", {path.name: path.read_bytes() for path in Path("export").iterdir()})
    for place in ["export", "hf://me/export"]:
        for file, weight in [("encoder_model.onnx", W), ("decoder_model", -W)]:
            outputs = run_graph(place, {"x": X}, "--file", file, "--runtime", runtime)
            assert_close(outputs["y"], X @ weight)
    assert "pick one with --file" in refused("run", "export", "--input=inputs.npz")


def test_an_ir_on_the_hub(hub):
    save_ir_matmul("openvino_model.xml", W)
    hub.add("me/ir", {path.name: path.read_bytes() for path in Path().glob("openvino_model.*")})
    assert_close(run_graph("me/ir", {"x": X})["y"], X @ W)


def test_openvinos_properties_are_those_that_python_sees():
    save_ir_matmul("m.xml", W)
    core = openvino.Core()
    options = ["--threads=1", "--option=PERFORMANCE_HINT=THROUGHPUT", "--shape=x=5x64"]
    found = report("run", "m.xml", "--properties", *options)
    assert found["devices"]["CPU"] == core.get_property("CPU", "FULL_DEVICE_NAME")
    assert openvino.get_version().startswith(found["version"])
    assert (found["precision"], found["inputs"]) == ("f32", {"x": "F32 [5, 64]"})
    assert found["settings"]["INFERENCE_NUM_THREADS"] == "1"
    assert found["settings"]["PERFORMANCE_HINT"] == "THROUGHPUT"
    assert found["settings"]["DYNAMIC_QUANTIZATION_GROUP_SIZE"] == "0"
    assert found["devices"]["CPU"] in run("run", "m.xml", "--properties").stdout

    for precision, hint in [("native", {}), ("bf16", {"INFERENCE_PRECISION_HINT": "bf16"})]:
        compiled = core.compile_model("m.xml", "CPU", hint)
        found = report("run", "m.xml", "--properties", "--precision", precision)
        assert found["precision"] == compiled.get_property("INFERENCE_PRECISION_HINT").to_string()
        assert_close(run_graph("m.xml", {"x": X}, "--precision", precision)["y"], compiled(X)[0])


def test_onnxruntimes_options_and_providers():
    save_matmul("m.onnx", W)
    settings = {
        "graph_optimization_level": "basic",
        "execution_mode": "parallel",
        "inter_op_num_threads": "2",
        "enable_mem_pattern": "false",
        "enable_cpu_mem_arena": "false",
        "session.disable_prepacking": "1",
    }
    options = ["--threads=1", *(f"--option={key}={each}" for key, each in settings.items())]
    found = report("run", "m.onnx", "--properties", *options)
    assert found["version"] == onnxruntime.__version__
    assert set(found["devices"].values()) == set(onnxruntime.get_available_providers())
    assert found["settings"].items() >= (settings | {"intra_op_num_threads": "1"}).items()
    assert_close(run_graph("m.onnx", {"x": X}, *options)["y"], X @ W)
    # This provider takes no standard operator, and leaves them all to the CPU.
    assert_close(run_graph("m.onnx", {"x": X}, "--device=AzureExecutionProvider")["y"], X @ W)
    alone = ["--device=azure", "--option=session.disable_cpu_ep_fallback=1"]
    assert "fallback to CPU" in refused("run", "m.onnx", "--properties", *alone)


@on_both
def test_compressed_weights_meet_f32_activations(runtime):
    codes = RANDOM.integers(-8, 8, (64, 32))
    scales = RANDOM.uniform(0.1, 0.2, (2, 32)).astype(np.float32)
    nodes = [
        helper.make_node("DequantizeLinear", ["codes", "scales"], ["w"], axis=0, block_size=32),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    tensors = [
        helper.make_tensor("codes", TensorProto.INT4, codes.shape, codes),
        numpy_helper.from_array(scales, "scales"),
    ]
    save_onnx("m.onnx", nodes, [value("x", X)], [value("y", X @ W)], tensors, 21, 10)
    expected = X @ (codes * scales.repeat(32, 0)).astype(np.float32)
    assert_close(run_graph("m.onnx", {"x": X}, "--runtime", runtime)["y"], expected)


@on_both
def test_a_static_shape_and_repeats(runtime):
    np.save("x.npy", X)
    options = ["--input=x.npy", "--output=y.npy", "--shape=x=3,64", "--repeat=7"]
    latency = report("run", save_matmul("m.onnx", W), "--runtime", runtime, *options)["latency"]
    assert latency["runs"] == 7
    assert 0 < latency["min_seconds"] <= latency["median_seconds"] <= latency["p90_seconds"]
    assert_close(np.load("y.npy"), X @ W)


@pytest.mark.parametrize("graph", ["m.xml", "m.onnx"])
@pytest.mark.parametrize("option", ["--compile-cache=cache", "--option=CACHE_DIR=cache"])
def test_a_compile_cache_never_serves_old_weights(graph, option):
    outside = {"save_as_external_data": True, "location": "m.bin", "size_threshold": 0}
    save_ir_matmul(graph, W) if graph == "m.xml" else save_matmul(graph, W, **outside)

    def assert_cached(weight, entries):
        assert_close(run_graph(graph, {"x": X}, "--runtime=openvino", option)["y"], X @ weight)
        assert len(list(Path("cache").glob("*/*.blob"))) == entries

    assert_cached(W, 1)
    assert_cached(W, 1)
    # Only the data changes, and not even its size or its time.
    shutil.move("m.bin", "old.bin")
    Path("m.bin").write_bytes((-W).tobytes())
    shutil.copystat("old.bin", "m.bin")
    assert_cached(-W, 2)


@pytest.mark.parametrize(
    ("exporter", "runtime"),
    [(exporter, runtime) for exporter in ["torchscript", "dynamo"] for runtime in RUNTIMES]
    + [("openvino", "openvino")],
)
def test_other_weights_and_a_lora_are_applied_in_memory(exporter, runtime):
    graph = graphs.exported(graphs.unet, exporter)
    before = {path: path.read_bytes() for path in graph.parent.iterdir()}
    model = graphs.tuned(graphs.unet)
    without = graphs.torch_output(model, graphs.unet)
    layers = ["to_q", "to_v", "conv1", "time_emb_proj"]
    model.add_adapter(
        peft.LoraConfig(r=4, lora_alpha=4, target_modules=layers, init_lora_weights=False)
    )
    save(
        {f"unet.{name}": each for name, each in peft.get_peft_model_state_dict(model).items()},
        "lora.safetensors",
    )
    model.set_adapters("default", 0.7)
    expected = graphs.torch_output(model, graphs.unet)
    assert np.abs(expected - without).max() > 0.01
    options = ["--weights=tuned.safetensors", "--lora=lora.safetensors:0.7", "--runtime", runtime]
    outputs = run_graph(graph, graphs.inputs_of(graphs.unet), *options)
    np.testing.assert_allclose(outputs["out"], expected, atol=1e-4, rtol=0)
    assert {path: path.read_bytes() for path in graph.parent.iterdir()} == before


@on_both
def test_a_dynamo_export_runs_from_its_files(runtime):
    graph, inputs = graphs.exported(graphs.unet, "dynamo"), graphs.inputs_of(graphs.unet)
    expected = graphs.torch_output(graphs.fresh(graphs.unet)[0], graphs.unet)
    outputs = run_graph(graph, inputs, "--runtime", runtime)
    np.testing.assert_allclose(outputs["out"], expected, atol=1e-4, rtol=0)


def test_new_weights_that_overflow_f16_are_sent_to_convert():
    run("convert", save_matmul("m.onnx", W), "half.onnx", "--type", "f16")
    save({"w": torch.from_numpy(W).flip(0) * 1e5}, "large.safetensors")
    error = refused("run", "half.onnx", "--properties", "--weights", "large.safetensors")
    assert "'w': overflow" in error
    assert "That takes 'weightcast convert GRAPH OUT --weights MODEL'" in error


def test_onnx_runtime_does_not_pass_f16_off_as_f32():
    save_matmul("half.onnx", np.eye(4, dtype=np.float16))
    assert "computes in 16 bits" in refused("run", "half.onnx", "--properties", "--precision=f32")
