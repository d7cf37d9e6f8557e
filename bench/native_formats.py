"""Times ComfyUI's native formats beside their Python encoders, and compares the errors."""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import models
from whole_process import WEIGHTCAST, Bench, Command, Measurement, gigabytes

# For each type: comfy-kitchen's layout, that layout's options, and what ComfyUI calls the result.
KITCHEN_LAYOUTS = {
    "int8_convrot": (
        "TensorWiseINT8Layout",
        {"per_channel": True, "convrot": True},
        {"format": "int8_tensorwise", "convrot": True},
    ),
    "w6a8": ("AsymW4A8Int8Layout", {"bits": 6}, {"format": "w6a8_int8", "group_size": 16}),
    "w4a8": ("AsymW4A8Int8Layout", {"bits": 4}, {"format": "asym_w4a8_int8", "group_size": 16}),
    "nvfp4": ("TensorCoreNVFP4Layout", {}, {"format": "nvfp4"}),
    "mxfp8": ("TensorCoreMXFP8Layout", {}, {"format": "mxfp8"}),
}

# The rotation loses precision in BF16, so comfy-kitchen is given F32.
COMFY_KITCHEN = """
import json, sys, torch
from comfy_kitchen.tensor import QuantizedTensor
from safetensors.torch import load_file, save_file
torch.set_num_threads(int(sys.argv[3]))
layout, options, marker = json.loads(sys.argv[4])
parts = {}
for name, weight in load_file(sys.argv[1]).items():
    parts |= QuantizedTensor.from_float(weight.float(), layout, **options).state_dict(name)
    text = list(json.dumps(marker).encode())
    parts[name.removesuffix("weight") + "comfy_quant"] = torch.tensor(text, dtype=torch.uint8)
save_file({name: part.contiguous().clone() for name, part in parts.items()}, sys.argv[2])
"""
CONVERT_TO_QUANT = """
import sys, torch
from convert_to_quant import quantize
torch.set_num_threads(int(sys.argv[3]))
quantize(sys.argv[1], sys.argv[2], int8=True, scaling_mode="row", convrot=True, comfy_quant=True,
         simple=True, device="cpu")
"""


def write_model(path: Path, size: float, width: int) -> None:
    """Only layers that every program quantizes, so that all do the same work."""
    block = {name: (a * width, b * width) for name, (a, b) in models.STREAM_LAYERS.items()}
    count = math.ceil(size / 2 / sum(map(math.prod, block.values())))
    shapes: models.Shapes = {
        f"blocks.{i}.{name}.weight": shape for i in range(count) for name, shape in block.items()
    }
    models.write_safetensors(path, shapes, "BF16")


def run_for_error(
    bench: Bench, command: Command, model: Path, result: Path
) -> tuple[Measurement, float]:
    """Runs `command` once, and measures how far the `result` that it writes lies from `model`."""
    measurement = bench.once().measure(command)
    report = subprocess.run(
        [WEIGHTCAST, "diff", model, result, "--json", "--tolerance=1"],
        stdout=subprocess.PIPE,
        check=True,
    )
    result.unlink()
    return measurement, json.loads(report.stdout)["relative_error"]


def compare_type(bench: Bench, model: Path, name: str, start: float) -> None:
    result = bench.folder / "result.safetensors"
    ours = bench.convert(model, "safetensors", f"--type={name}")
    _, error = run_for_error(
        bench, [WEIGHTCAST, "convert", model, result, f"--type={name}"], model, result
    )
    peers = {"comfy-kitchen": COMFY_KITCHEN}
    if name == "int8_convrot":
        peers["convert-to-quant"] = CONVERT_TO_QUANT
    for peer, script in peers.items():
        arguments: Command = [model, result, str(bench.threads), json.dumps(KITCHEN_LAYOUTS[name])]
        theirs, their_error = run_for_error(
            bench, [sys.executable, "-c", script, *arguments], model, result
        )
        cells = f"{name} | {ours} | {error:.3%} | {peer} | {theirs} | {their_error:.3%}"
        ratio, once_started = ((theirs.seconds - less) / ours.seconds for less in (0, start))
        print(f"| {cells} | {ratio:.1f} | {once_started:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=0.9)
    parser.add_argument("--width", type=int, default=3072, help="a multiple of 256")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--types", nargs="+", choices=KITCHEN_LAYOUTS, default=KITCHEN_LAYOUTS)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=WEIGHTCAST.parent) as folder:
        bench = Bench(Path(folder), options.threads, options.repeats)
        model = bench.folder / "model.safetensors"
        write_model(model, options.gigabytes * 1e9, options.width)
        start = bench.measure([sys.executable, "-c", "import torch, safetensors.torch"]).seconds
        print(f"\nBF16, {gigabytes(model)}, with --threads={options.threads}.", end=" ")
        print(f"The last column leaves out the {start:.2f} s that starting torch takes.\n")
        print(
            "| type | time | memory | error | peer | its time | its memory | its error "
            "| times as fast | once started |\n|---|---:|---:|---:|---|---:|---:|---:|---:|---:|"
        )
        for name in options.types:
            compare_type(bench, model, name, start)


if __name__ == "__main__":
    main()
