"""Times whole commands, each beside its peer in the same run, and reports their peak memory."""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import models

WEIGHTCAST = Path(__file__).resolve().parent.parent / "build/weightcast"
LLAMA_QUANTIZE = Path(os.environ["WEIGHTCAST_CACHE"]) / "conda/llama.cpp/bin/llama-quantize"

TORCH_CAST = """
import sys, torch
from safetensors.torch import load_file, save_file
torch.set_num_threads(int(sys.argv[3]))
save_file({name: each.bfloat16() for name, each in load_file(sys.argv[1]).items()}, sys.argv[2])
"""
GGUF_LISTING = """
import sys, gguf
print([(each.name, each.shape) for each in gguf.GGUFReader(sys.argv[1]).tensors])
"""
FLUX_BYTES_PER_DOUBLE_BLOCK = 1.25e9

Command = list[str | Path]


@dataclass(order=True)
class Measurement:
    seconds: float
    peak_mib: float
    user_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.{2 if self.seconds > 0.1 else 3}f} s | {self.peak_mib:.0f} MiB"


@dataclass
class Bench:
    folder: Path
    threads: int
    repeats: int

    def measure(self, command: Command) -> Measurement:
        """The fastest of several runs, each with its input cached and nothing left to write."""
        runs = []
        for _ in range(self.repeats):
            os.sync()
            start = time.perf_counter()
            result = subprocess.run(
                ["/usr/bin/time", "-f", "%U %M", *command],
                capture_output=True,
                text=True,
                check=False,
            )
            if result.returncode != 0:
                raise SystemExit(f"{command} failed:\n{result.stderr[-2000:]}")
            user, peak = result.stderr.split()[-2:]
            runs.append(Measurement(time.perf_counter() - start, int(peak) / 1024, float(user)))
            for output in self.folder.glob("out*"):
                output.unlink()
        return replace(min(runs), peak_mib=max(run.peak_mib for run in runs))

    def once(self) -> "Bench":
        """For what takes so long that it hardly varies."""
        return replace(self, repeats=1)

    def convert(self, model: Path, suffix: str, *options: str) -> Measurement:
        output = self.folder / f"out.{suffix}"
        return self.measure(
            [WEIGHTCAST, "convert", model, output, f"--threads={self.threads}", *options]
        )

    def against_llama_quantize(self, size: float) -> None:
        model = self.folder / "llama.gguf"
        models.write_llama(model, size)
        peer = self.once().measure(
            [LLAMA_QUANTIZE, "--pure", model, self.folder / "out.gguf", "Q4_K", str(self.threads)]
        )
        print_row(
            f"F16 GGUF, {gigabytes(model)}, to Q4_K",
            self.convert(model, "gguf", "--type=q4_k"),
            "llama-quantize",
            peer,
        )
        model.unlink()

    def against_copying(self, size: float) -> None:
        model = self.folder / "one_tensor.safetensors"
        models.write_safetensors(model, {"to_q.weight": (math.ceil(1.1 * size / 4 / 16384), 16384)})
        peer = self.measure(["sh", "-c", 'cp "$0" "$1" && sync "$1"', model, self.folder / "out"])
        jobs = {
            "to Q4_K": ("gguf", "--type=q4_k"),
            "to F16": ("safetensors", "--type=f16"),
            "to BF16": ("safetensors", "--type=bf16"),
            "copied to GGUF": ("gguf",),
            "copied to PyTorch": ("pt",),
            "transposed to Paddle": ("pdparams",),
        }
        for job, arguments in jobs.items():
            print_row(
                f"one F32 tensor, {gigabytes(model)}, {job}",
                self.convert(model, *arguments),
                "cp, sync",
                peer,
            )
        cast: Command = [sys.executable, "-c", TORCH_CAST, model, self.folder / "out"]
        print_row(
            f"one F32 tensor, {gigabytes(model)}, to BF16",
            self.convert(model, *jobs["to BF16"]),
            "torch",
            self.measure([*cast, str(self.threads)]),
        )
        model.unlink()

    def against_the_gguf_package(self) -> None:
        model = self.folder / "vocabulary.gguf"
        models.write_vocabulary(model, 150_000)
        print_row(
            "`inspect`, 150,000 tokens",
            self.measure([WEIGHTCAST, "inspect", model]),
            "gguf package",
            self.once().measure([sys.executable, "-c", GGUF_LISTING, model]),
        )

    def write_flux(self, size: float, times: int = 1) -> Path:
        model = self.folder / "flux.safetensors"
        blocks = times * math.ceil(size / FLUX_BYTES_PER_DOUBLE_BLOCK)
        needed = 1.4 * blocks * FLUX_BYTES_PER_DOUBLE_BLOCK
        if shutil.disk_usage(self.folder).free < needed:
            raise SystemExit(f"this needs {needed / 1e9:.0f} GB of disk; lower --gigabytes")
        models.write_safetensors(model, models.flux_shapes(blocks), "BF16")
        return model

    def against_stable_diffusion_cpp(self, size: float, program: Path) -> None:
        model = self.write_flux(size)
        command: Command = [program, "-M", "convert", "-m", model, "-o", self.folder / "out.gguf"]
        print_row(
            f"Flux's layers in BF16, {gigabytes(model)}, to Q4_K",
            self.convert(model, "gguf", "--type=q4_k"),
            "stable-diffusion.cpp",
            self.once().measure([*command, "--type", "q4_K", "-t", str(self.threads)]),
        )
        model.unlink()

    def flux_growth(self, size: float) -> None:
        """Ten times the input should take ten times as long, and no more memory."""
        print("\n| Flux's layers in BF16 | options | time | memory | user time | seconds a GB |")
        print("|---|---|---:|---:|---:|---:|")
        for times, bench in ((1, self), (10, self.once())):
            model = self.write_flux(size, times)
            stored = model.stat().st_size
            for option in ("--type=q4_k", f"--size={stored / 4e9:.2g}GB"):
                run = bench.convert(model, "gguf", option)
                cells = f"{run} | {run.user_seconds:.2f} s | {run.seconds / stored * 1e9:.2f}"
                print(f"| {gigabytes(model)} | `{option}` | {cells} |", flush=True)
            model.unlink()

    def growth(self, size: float) -> None:
        """Four times the input should take four times as long."""
        model = self.folder / "growing.safetensors"
        print("\n| growth | time | 4 times as large | ratio | ratio of user time |")
        print("|---|---:|---:|---:|---:|")
        for suffix in ("safetensors", "gguf", "pt", "npz", "pdparams"):
            runs = []
            for count in (25_000, 100_000):
                models.write_safetensors(model, {f"blocks.{i}.bias": (4,) for i in range(count)})
                source = self.folder / f"source.{suffix}"
                subprocess.run(
                    [WEIGHTCAST, "convert", model, source, "--force", "--quiet"], check=True
                )
                runs.append(self.convert(source, suffix))
            print_growth(f"25,000 tensors, .{suffix} to .{suffix}", *runs)
        runs = []
        for share in (0.25, 1):
            side = math.isqrt(int(share * 2.2 * size / 4))
            models.write_safetensors(model, {"to_q.weight": (side, side)})
            runs.append(self.convert(model, "pdparams"))
        print_growth(f"a square tensor transposed, up to {gigabytes(model)}", *runs)


def gigabytes(path: Path) -> str:
    return f"{path.stat().st_size / 1e9:.1f} GB"


def print_row(job: str, ours: Measurement, peer_name: str, peer: Measurement) -> None:
    print(
        f"| {job} | {ours} | {peer_name} | {peer} | {peer.seconds / ours.seconds:.1f} |", flush=True
    )


def print_growth(job: str, small: Measurement, large: Measurement) -> None:
    ratios = f"{large.seconds / small.seconds:.1f} | {large.user_seconds / small.user_seconds:.1f}"
    print(f"| {job} | {small.seconds:.2f} s | {large.seconds:.2f} s | {ratios} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sd-cli", type=Path, help="stable-diffusion.cpp's program, to time too")
    options = parser.parse_args()

    print(f"\nWhole commands on {options.threads} threads, best of {options.repeats}\n")
    print("| job | time | memory | peer | its time | its memory | times as fast |")
    print("|---|---:|---:|---|---:|---:|---:|")
    # Beside the build, because a temporary folder may be in memory.
    with tempfile.TemporaryDirectory(dir=WEIGHTCAST.parent) as folder:
        bench = Bench(Path(folder), options.threads, options.repeats)
        bench.against_llama_quantize(options.gigabytes * 1e9)
        bench.against_copying(options.gigabytes * 1e9)
        bench.against_the_gguf_package()
        if options.sd_cli:
            bench.against_stable_diffusion_cpp(options.gigabytes * 1e9, options.sd_cli)
        bench.flux_growth(options.gigabytes * 1e9)
        bench.growth(options.gigabytes * 1e9)


if __name__ == "__main__":
    main()
