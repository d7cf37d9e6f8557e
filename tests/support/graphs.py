"""Small PyTorch models, their exports, and the runtimes' own Python packages to judge them by."""

import functools
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import openvino
import torch
from onnx import helper, numpy_helper
from safetensors.torch import save_file

EXPORTERS = ["torchscript", "dynamo", "openvino"]
RUNTIMES = ["onnxruntime", "openvino"]
EXACT = {
    "INFERENCE_PRECISION_HINT": "f32",
    "EXECUTION_MODE_HINT": "ACCURACY",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
}
_exports = tempfile.TemporaryDirectory()


def unet():
    from diffusers import UNet2DConditionModel

    # As many groups as channels, so that GroupNorm's own ones equal those of the norms' weights.
    model = UNet2DConditionModel(
        block_out_channels=(32, 64),
        layers_per_block=1,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "UpBlock2D"),
        mid_block_type=None,
        cross_attention_dim=32,
        attention_head_dim=4,
    )
    inputs = {
        "sample": torch.randn(2, 4, 8, 8),
        "timestep": torch.tensor([10.0, 700.0]),
        "encoder_hidden_states": torch.randn(2, 5, 32),
    }
    return model, inputs


def _text_model(name, **config):
    import transformers

    kind = getattr(transformers, name)
    config = kind.config_class(vocab_size=64, use_cache=False, **config)
    config._attn_implementation = "eager"
    ids = torch.randint(3, 64, (2, 6))
    return kind(config), {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


_SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def llama():
    return _text_model("LlamaForCausalLM", **_SIZES, tie_word_embeddings=True)


def gemma():
    return _text_model("GemmaForCausalLM", **_SIZES, num_key_value_heads=2, head_dim=16)


def bert():
    return _text_model("BertForMaskedLM", **_SIZES)


def gpt2():
    return _text_model("GPT2LMHeadModel", n_embd=32, n_layer=1, n_head=2, n_positions=16)


class _Oddities(torch.nn.Module):
    """What a UNet lacks: a layer called twice, nested Sequentials, bare and grouped weights."""

    def __init__(self):
        super().__init__()
        linear = functools.partial(torch.nn.Linear, 32, 32)
        self.twice = linear()
        self.seq = torch.nn.Sequential(linear(bias=False), torch.nn.Sequential(linear()))
        self.norm = torch.nn.LayerNorm(32)
        self.norm_1 = torch.nn.LayerNorm(32)
        self.projection = torch.nn.Parameter(torch.randn(32, 32) / 6)
        self.grouped = torch.nn.Conv1d(6, 6, 3, padding=1, groups=2)
        self.up = torch.nn.ConvTranspose1d(6, 6, 1)
        self.head = linear(bias=False)

    def forward(self, x):
        x = self.twice(self.twice(x).tanh())
        x = self.norm_1(self.norm(self.seq(x)).tanh() @ self.projection)
        return (self.head(self.up(self.grouped(x)).mean(1)),)


def oddities():
    return _Oddities(), {"x": torch.randn(2, 6, 32)}


class _BatchNormed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 8, 3)
        self.bn = torch.nn.BatchNorm2d(8)
        self.bn.running_var.uniform_(0.5, 2)
        self.bn.running_mean.normal_()
        self.fc = torch.nn.Linear(8, 4)

    def forward(self, x):
        return (self.fc(self.bn(self.conv(x)).relu().mean((2, 3))),)


def batch_normed():
    return _BatchNormed(), {"x": torch.randn(2, 3, 6, 6)}


def fresh(make):
    """The model as it is exported: its norms are all ones, which the exporters merge."""
    torch.manual_seed(0)
    model, inputs = make()
    return model.eval(), inputs


def _disturbed(model, amount):
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += amount * torch.randn_like(parameter)
    return model


def trained(make):
    """No two of its parameters are equal, so no exporter merges or drops any."""
    model, inputs = fresh(make)
    return _disturbed(model, 0.04), inputs


def tuned(make, path="tuned.safetensors"):
    """A fine-tune of the trained model. It is also saved, without tied copies."""
    model = _disturbed(trained(make)[0], 0.01)
    tensors = dict(model.named_parameters()) | {
        name: buffer for name, buffer in model.named_buffers() if name in model.state_dict()
    }
    save_file({name: each.detach().contiguous() for name, each in tensors.items()}, path)
    return model


def inputs_of(make):
    return {name: each.numpy() for name, each in fresh(make)[1].items()}


def torch_output(model, make):
    with torch.no_grad():
        return model(**fresh(make)[1])[0].numpy()


def export(model, inputs, exporter, path, **options):
    forward = model.forward
    model.forward = lambda *values: forward(**dict(zip(inputs, values, strict=True)))[0]
    arguments = tuple(inputs.values())
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        if exporter == "openvino":
            graph = openvino.convert_model(model, example_input=arguments)
            for port, name in zip([*graph.inputs, *graph.outputs], [*inputs, "out"], strict=True):
                port.get_tensor().set_names({name})
            openvino.save_model(graph, path, compress_to_fp16=False)
        else:
            torch.onnx.export(
                model,
                arguments,
                path,
                input_names=list(inputs),
                output_names=["out"],
                dynamo=exporter == "dynamo",
                verbose=False,
                **options,
            )
    del model.forward
    return path


def extension(exporter):
    return ".xml" if exporter == "openvino" else ".onnx"


def exported(make, exporter, state=fresh, **options):
    """Made once in a run, so tests must not change it."""
    return _exported(make, exporter, state, **options)


@functools.cache
def _exported(make, exporter, state, **options):
    folder = Path(tempfile.mkdtemp(dir=_exports.name))
    return export(*state(make), exporter, folder / f"model{extension(exporter)}", **options)


def run_in(runtime, path, inputs, exact=False):
    """The outputs of a graph, by the runtime's Python package."""
    if runtime == "openvino":
        result = openvino.Core().compile_model(str(path), "CPU", EXACT)(inputs)
        return list(result.values())
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    if exact:
        # Otherwise it also rounds the activations of a MatMul whose weight is quantized.
        options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


def outputs_everywhere(path, inputs):
    """The first output on each runtime that reads the format; ONNX passes the checker first."""
    if Path(path).suffix == ".xml":
        return [run_in("openvino", path, inputs)[0]]
    onnx.checker.check_model(path, full_check=True)
    return [run_in(runtime, path, inputs, exact=True)[0] for runtime in RUNTIMES]


def assert_computes(path, inputs, expected, tolerance=1e-4):
    for output in outputs_everywhere(path, inputs):
        np.testing.assert_allclose(output, expected, atol=tolerance, rtol=0)


def value(name, array_or_type, shape=None):
    if isinstance(array_or_type, np.ndarray):
        kind = helper.np_dtype_to_tensor_dtype(array_or_type.dtype)
        return helper.make_tensor_value_info(name, kind, shape or array_or_type.shape)
    return helper.make_tensor_value_info(name, array_or_type, shape)


def save_onnx(path, nodes, inputs, outputs, tensors=(), opset=17, ir_version=8, **options):
    if isinstance(tensors, dict):
        tensors = [numpy_helper.from_array(array, name) for name, array in tensors.items()]
    opsets = [helper.make_opsetid("", opset)]
    opsets += [helper.make_opsetid(name, 1) for name in {node.domain for node in nodes} - {""}]
    graph = helper.make_graph(nodes, "test", inputs, outputs, tensors)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, **options)
    return path


def save_matmul(path, weight, **options):
    """y = x @ w, for any number of rows."""
    rows, columns = weight.shape
    return save_onnx(
        path,
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        [value("x", weight, ["batch", rows])],
        [value("y", weight, ["batch", columns])],
        {"w": weight},
        **options,
    )
