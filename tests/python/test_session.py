"""Session and Pipeline, judged by PyTorch and diffusers."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import weightcast
from support import graphs, pipelines
from support.libraries import randn
from weightcast.pipeline import seed_from


@pytest.mark.parametrize("runtime", graphs.RUNTIMES)
def test_a_session_runs_with_other_weights_and_saves_them(runtime):
    old, new = randn(8, 8).numpy(), randn(8, 8, seed=1).numpy()
    Path("export").mkdir()
    Path("export/config.json").write_text("{}")
    graphs.save_matmul("export/model.onnx", old)
    session = weightcast.Session.from_pretrained("export", runtime=runtime, device="CPU")
    assert session.properties["runtime"] == runtime
    ((given, *_),), ((result, *_),) = session.inputs, session.outputs
    inputs = {given: randn(3, 8, seed=2).numpy()}
    np.testing.assert_allclose(session(**inputs)[result], inputs[given] @ old, atol=1e-5)
    with pytest.raises(weightcast.UsageError, match=given):
        session(wrong=inputs[given])

    (name,) = weightcast.open("export")
    tuned = weightcast.Session.from_pretrained("export", runtime=runtime, weights={name: new})
    np.testing.assert_allclose(tuned(**inputs)[result], inputs[given] @ new, atol=1e-5)
    tuned.save_pretrained("saved", file_name="tuned.onnx")
    assert sorted(path.name for path in Path("saved").iterdir()) == ["config.json", "tuned.onnx"]
    graphs.assert_computes("saved/tuned.onnx", inputs, inputs[given] @ new)
    again = weightcast.Session.from_pretrained("saved", file_name="tuned.onnx", runtime=runtime)
    assert np.array_equal(again(**inputs)[result], tuned(**inputs)[result])


@pytest.mark.parametrize("runtime", graphs.RUNTIMES)
def test_ctrl_c_still_works_after_sessions_end_in_the_order_they_began(runtime):
    graphs.save_matmul("model.onnx", randn(8, 8).numpy())
    script = f"""
import signal, weightcast
older = weightcast.Session.from_pretrained("model.onnx", runtime="{runtime}")
newer = weightcast.Session.from_pretrained("model.onnx", runtime="{runtime}")
del older, newer
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    print("interrupted")
"""
    environment = os.environ | {"PYTHONPATH": str(Path(weightcast.__file__).parent.parent)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == "interrupted\n"


def test_a_variant_picks_the_checkpoint_as_in_the_command():
    old, plain, wanted = (randn(8, 4, seed=seed) for seed in range(3))
    source = graphs.save_matmul("model.onnx", old.numpy())
    (name,) = weightcast.open(source)
    Path("tuned").mkdir()
    weightcast.save({name: plain}, "tuned/model.safetensors")
    weightcast.save({name: wanted}, "tuned/model.alt.safetensors")
    session = weightcast.Session.from_pretrained(source, weights="tuned", variant="alt")
    ((given, *_),), inputs = session.inputs, randn(3, 8)
    (result,) = session(**{given: inputs.numpy()}).values()
    np.testing.assert_allclose(result, inputs @ wanted, atol=1e-5)


def test_ema_applies_to_the_new_weights():
    source, model = graphs.exported(graphs.oddities, "dynamo"), graphs.tuned(graphs.oddities)
    stale = graphs.trained(graphs.oddities)[0].state_dict()
    torch.save({"state_dict": stale, "ema": model.state_dict()}, "run.pt")
    inputs, expected = (
        graphs.inputs_of(graphs.oddities),
        graphs.torch_output(model, graphs.oddities),
    )
    session = weightcast.Session.from_pretrained(source, weights="run.pt", ema=True)
    np.testing.assert_allclose(session(**inputs)["out"], expected, atol=1e-4)
    weightcast.convert(source, "out.onnx", weights="run.pt", ema=True)
    graphs.assert_computes("out.onnx", inputs, expected)
    with pytest.raises(weightcast.UsageError, match="go with weights"):
        weightcast.Session.from_pretrained(source, ema=True)


def test_true_switches_on_a_setting_of_onnx_runtime():
    graphs.save_matmul("model.onnx", randn(8, 8).numpy())
    weightcast.Session.from_pretrained("model.onnx", runtime="onnxruntime", options=None)
    options = {"session.disable_cpu_ep_fallback": True}
    with pytest.raises(weightcast.Error, match="fallback"):
        weightcast.Session.from_pretrained("model.onnx", runtime="onnxruntime", options=options)


@pytest.mark.other_environment
def test_a_pipeline_draws_what_diffusers_does():
    steps = []
    pipeline = weightcast.Pipeline.from_pretrained(pipelines.exported("sd1", "onnx"))
    prompt = pipelines.PROMPTS[0]
    pictures = pipeline(prompt, steps=5, seed=7, progress=lambda *each: steps.append(each))
    expected = pipelines.theirs(pipelines.original("sd1"), steps=5, seed=7)
    pipelines.assert_same_pictures(np.stack(pictures), expected)
    assert steps[-1][0] == "denoising"
    pictures[0].save("out.png")
    assert np.array_equal(Image.open("out.png"), pictures[0])

    (drawn,) = pipeline(prompt, steps=2, generator={"noise": np.random.default_rng(1)})
    (again,) = pipeline(prompt, steps=2, seed=int(drawn.settings["Seed"]))
    assert np.array_equal(drawn, again)
    assert int(drawn.settings["Seed"]) == seed_from(np.random.default_rng(1))


def test_generators_give_a_seed_that_depends_on_each_and_moves_on():
    def fresh(*seeds):
        return [np.random.RandomState(seeds[0]), np.random.default_rng(seeds[1])]

    generators = fresh(1, 2)
    first = seed_from(generators)
    assert first == seed_from(dict(zip("ba", fresh(1, 2)[::-1], strict=True)))
    assert len({first, seed_from(generators), seed_from(fresh(1, 3)), seed_from(fresh(3, 2))}) == 4
    with pytest.raises(weightcast.UsageError, match="NumPy's"):
        seed_from(7)
