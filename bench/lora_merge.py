"""Times a LoRA merge beside the usual way with torch and safetensors, and compares the results."""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from models import STREAM_LAYERS
from whole_process import WEIGHTCAST, Bench, gigabytes, print_row

WIDTH = 3072
RANK = 32


def merge_with_torch(base: str, lora: str, output: str) -> None:
    weights, factors = load_file(base), load_file(lora)
    for name, weight in weights.items():
        stem = "diffusion_model." + name.removesuffix(".weight")
        up, down = (factors[f"{stem}.lora_{each}.weight"].float() for each in ("up", "down"))
        scale = factors[f"{stem}.alpha"].item() / len(down)
        weights[name] = weight.float().addmm_(up, down, alpha=scale).to(weight.dtype)
    save_file(weights, output)


def write_inputs(base: Path, lora: Path, size: float) -> None:
    block = {
        name: 0.02 * torch.randn(a * WIDTH, b * WIDTH) for name, (a, b) in STREAM_LAYERS.items()
    }
    weights, factors = {}, {}
    for i in range(math.ceil(size / 2 / sum(each.numel() for each in block.values()))):
        for layer, weight in block.items():
            weights[f"blocks.{i}.{layer}.weight"] = weight.bfloat16()
            stem = f"diffusion_model.blocks.{i}.{layer}"
            factors[f"{stem}.lora_up.weight"] = 0.02 * torch.randn(weight.shape[0], RANK)
            factors[f"{stem}.lora_down.weight"] = 0.02 * torch.randn(RANK, weight.shape[1])
            factors[f"{stem}.alpha"] = torch.tensor(RANK / 2)
    save_file(weights, base)
    save_file({name: each.bfloat16() for name, each in factors.items()}, lora)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--with-torch", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    if options.with_torch:
        merge_with_torch(*options.with_torch)
        return

    with tempfile.TemporaryDirectory(dir=WEIGHTCAST.parent) as name:
        folder = Path(name)
        base, lora = folder / "base.safetensors", folder / "lora.safetensors"
        write_inputs(base, lora, options.gigabytes * 1e9)
        bench = Bench(folder, options.threads, options.repeats)
        script = [sys.executable, __file__, f"--threads={options.threads}", "--with-torch"]
        peer = bench.measure([*script, base, lora, folder / "out.safetensors"])
        start = bench.measure([sys.executable, "-c", "import torch, safetensors.torch"])
        ours = bench.convert(base, "safetensors", f"--lora={lora}")
        print("| job | time | memory | peer | its time | its memory | times as fast |")
        print("|---|---:|---:|---|---:|---:|---:|")
        print_row(f"rank {RANK} into BF16, {gigabytes(base)}", ours, "torch", peer)
        print(f"\nThe adapter has {lora.stat().st_size / 2**20:.0f} MiB.")
        print(f"Starting Python with torch takes {start.seconds:.2f} s of the peer's time.")

        results = [folder / "ours.safetensors", folder / "theirs.safetensors"]
        subprocess.run(
            [WEIGHTCAST, "convert", base, results[0], f"--lora={lora}", "-q"], check=True
        )
        merge_with_torch(str(base), str(lora), str(results[1]))
        subprocess.run([WEIGHTCAST, "diff", *results, "--tolerance=1e-4", "--top=1"], check=True)


if __name__ == "__main__":
    main()
