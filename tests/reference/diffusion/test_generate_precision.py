"""Pipelines whose graphs were exported in F16."""

import copy
import warnings

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import save_file

from support import pipelines
from support.command import refused, report
from support.graphs import RUNTIMES, run_in
from support.pipelines import arguments, assert_same_pictures, copy_of, ours, theirs
from support.running import runtimes_of_this_environment

pytestmark = pytest.mark.other_environment

__all__ = ["runtimes_of_this_environment"]

LATENTS = torch.randn(1, 4, 8, 8, generator=torch.Generator().manual_seed(0)).half()


def overflowing_pipeline():
    """As in SDXL's VAE, the weights fit F16 and the activations do not. Norms bring those back."""
    pipeline = pipelines.build("sd1")
    with torch.no_grad():
        pipeline.vae.post_quant_conv.weight *= 1000
        pipeline.vae.decoder.conv_in.weight *= 1000
    pipeline.vae.half().float()
    return pipeline


def export_in_f16(vae, folder, dynamo=False):
    vae = copy.deepcopy(vae).half()
    vae.forward = lambda x: vae.decode(x)[0]
    path = folder / "vae_decoder/model.onnx"
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        assert not vae(LATENTS).isfinite().all()
        names = {"input_names": ["latent_sample"], "output_names": ["sample"]}
        torch.onnx.export(vae, (LATENTS,), path, **names, dynamo=dynamo, verbose=False)
    assert onnx.load(path).graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
    return path


@pytest.mark.parametrize("dynamo", [False, True])
def test_a_vae_that_overflows_f16_runs_in_f32(dynamo):
    folder, pipeline = copy_of("sd1", "onnx"), overflowing_pipeline()
    path = export_in_f16(pipeline.vae, folder, dynamo)
    if dynamo:
        # Whether ONNX Runtime rounds to F16 between two nodes depends on its kernels for them.
        as_exported = run_in("onnxruntime", path, {"latent_sample": LATENTS.numpy()})[0]
        assert not np.isfinite(as_exported).all()
    expected = theirs(pipeline)
    for runtime in RUNTIMES:
        assert_same_pictures(ours(folder, "--runtime", runtime), expected)
    assert report(*arguments(folder, "--force"))["parts"]["vae_decoder"]["precision"] == "f32"


def test_new_weights_of_such_a_vae_need_not_fit_f16():
    folder, pipeline = copy_of("sd1", "onnx"), overflowing_pipeline()
    export_in_f16(pipeline.vae, folder)
    with torch.no_grad():
        pipeline.vae.decoder.conv_in.weight *= -1000
    save_file(pipeline.vae.state_dict(), "vae.safetensors")
    assert_same_pictures(ours(folder, "--weights=vae.safetensors"), theirs(pipeline))


def test_any_part_runs_in_f32_on_request():
    folder, pipeline = copy_of("sd1", "onnx"), pipelines.build("sd1")
    encoder = pipeline.text_encoder
    with torch.no_grad():
        for name, parameter in encoder.named_parameters():
            parameter *= 3000 if "layers.0.mlp" in name and parameter.ndim == 2 else 1
    half = copy.deepcopy(encoder.half())
    encoder.float()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            pipelines.Call(half, lambda ids: half(ids)[0]).eval(),
            (torch.ones(1, 77, dtype=torch.int64),),
            folder / "text_encoder/model.onnx",
            input_names=["input_ids"],
            output_names=["last_hidden_state"],
            dynamo=True,
            verbose=False,
        )
    error = refused(*arguments(folder))
    assert "text_encoder gave NaN" in error
    assert "--precision f32" in error
    assert_same_pictures(ours(folder, "--precision=f32"), theirs(pipeline))
