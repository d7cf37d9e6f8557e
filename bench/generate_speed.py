"""Times `weightcast generate` and optimum's pipelines in turn, on the same export and runtime.

The pipeline is Stable Diffusion 1 with random weights, and with a UNet of a fraction of its width.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENTS = Path(os.environ["WEIGHTCAST_CACHE"]) / "python"
RUNTIMES = {"onnx": "onnxruntime", "intel": "openvino"}
QUIET = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "CI": "true", "HF_HUB_OFFLINE": "1"}

BUILD = """
import sys
import diffusers, transformers
from support import pipelines
folder, width = sys.argv[1], int(sys.argv[2])
small = pipelines.build("sd1")
text = small.text_encoder.config.to_dict() | {
    "hidden_size": 768, "intermediate_size": 3072,
    "num_attention_heads": 12, "num_hidden_layers": 12,
}
parts = {
    "text_encoder": transformers.CLIPTextModel(transformers.CLIPTextConfig(**text)),
    "unet": diffusers.UNet2DConditionModel(
        block_out_channels=(width, 2 * width, 4 * width, 4 * width),
        cross_attention_dim=768,
        sample_size=32,
    ),
    "vae": diffusers.AutoencoderKL(
        block_out_channels=(32, 64, 128, 128),
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
    ),
}
pipeline = type(small)(**small.components | parts, requires_safety_checker=False)
pipelines.save_source(pipeline, folder)
for exporter in pipelines.EXPORTERS:
    pipelines.export(exporter, folder)
"""

PEER = """
import json, sys, time
import torch
exporter, folder, steps, threads = sys.argv[1:]
if exporter == "onnx":
    import onnxruntime
    from optimum.onnxruntime import ORTDiffusionPipeline
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    pipeline = ORTDiffusionPipeline.from_pretrained(folder, session_options=options)
else:
    from optimum.intel import OVDiffusionPipeline
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    pipeline = OVDiffusionPipeline.from_pretrained(folder, ov_config=settings)
times = []
def note(pipeline, step, timestep, tensors):
    times.append(time.perf_counter())
    return tensors
generator = torch.Generator().manual_seed(7)
result = pipeline(
    "a horse", num_inference_steps=int(steps), generator=generator, callback_on_step_end=note
)
result.images[0].save("theirs.png")
print(json.dumps({"step_seconds": [b - a for a, b in zip(times, times[1:])]}), flush=True)
"""


def measure(command: list[str], environment: dict[str, str], steps: int) -> tuple[float, float]:
    """The time of a step, and from launch until the report that follows the picture."""
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, env=environment, text=True
        ) as process,
    ):
        assert process.stdout is not None
        text = process.stdout.readline()
        seconds = time.perf_counter() - start
        text += process.stdout.read()
        if process.wait() != 0:
            errors.seek(0)
            raise SystemExit(f"{command[0]} failed:\n{errors.read()[-3000:]}")
    # The first step also sets the runtime up, and optimum's callback cannot time it.
    return statistics.median(json.loads(text)["step_seconds"][1 - steps :]), seconds


def compare(exporter: str, steps: int, threads: int, turns: int) -> str:
    folder = f"sd-{exporter}"
    home = ENVIRONMENTS / f"optimum-{exporter}"
    ours = [str(ROOT / "build/weightcast"), "generate", folder, "--prompt=a horse", "--seed=7"]
    ours += [f"--steps={steps}", f"--threads={threads}", "--output=ours.png", "--force", "--json"]
    theirs = [str(home / "bin/python"), "-c", PEER, exporter, folder, str(steps), str(threads)]
    results: list[list[tuple[float, float]]] = [[], []]
    for turn in range(turns):
        for side in (0, 1) if turn % 2 else (1, 0):
            # Both sides load the one copy of the runtime that optimum's environment has.
            environment = QUIET | {"VIRTUAL_ENV": str(home)}
            results[side].append(measure([ours, theirs][side], environment, steps))
    cells = [RUNTIMES[exporter]]
    for column in range(2):
        own, peer = (statistics.median(each[column] for each in side) for side in results)
        cells += [f"{own:.3f} s", f"{peer:.3f} s", f"{own / peer:.2f}"]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=96, help="of the UNet; SD 1 has 320")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        os.chdir(folder)
        build = [sys.executable, "-c", BUILD, "sd", str(options.width)]
        subprocess.run(build, env=QUIET | {"PYTHONPATH": str(ROOT / "tests")}, check=True)
        print(f"\n256 x 256 pixels, {options.steps} steps, median of {options.turns} turns\n")
        print("| runtime | step | optimum's | ratio | launch to picture | optimum's | ratio |")
        print("|---|---:|---:|---:|---:|---:|---:|")
        for exporter in RUNTIMES:
            print(compare(exporter, options.steps, options.threads, options.turns), flush=True)


if __name__ == "__main__":
    main()
