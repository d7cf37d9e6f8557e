"""Every scheduler, with every export of every family, on each runtime that reads it."""

import diffusers
import pytest

from support.pipelines import (
    FAMILIES,
    SCHEDULERS,
    assert_same_pictures,
    exported,
    original,
    ours,
    theirs,
    with_scheduler,
)
from support.running import runtimes_of_this_environment

__all__ = ["runtimes_of_this_environment"]


@pytest.mark.parametrize(
    ("exporter", "runtime"), [("onnx", "onnxruntime"), ("onnx", "openvino"), ("intel", "openvino")]
)
@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_picture_is_that_of_diffusers(family, scheduler, exporter, runtime):
    options = ["--scheduler", scheduler, "--runtime", runtime]
    pipeline, request = original(family), {}
    if family == "lcm" and scheduler != "lcm":
        # Its own class takes no other scheduler. This one also tells the UNet the guidance.
        pipeline = diffusers.StableDiffusionPipeline(
            **pipeline.components, requires_safety_checker=False
        )
        request = {"guidance_scale": 8.5}
    expected = theirs(with_scheduler(pipeline, scheduler), steps=8, **request)
    assert_same_pictures(ours(exported(family, exporter), *options, steps=8), expected)
