"""Times whole commands, each beside its peer in the same run, and reports their peak memory."""

import argparse
import math
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import models

WEIGHTCAST = Path(__file__).resolve().parent.parent / "build/weightcast"
LLAMA_QUANTIZE = Path(os.environ["WEIGHTCAST_CACHE"]) / "conda/llama.cpp/bin/llama-quantize"

Command = list[str | Path]


@dataclass(order=True)
class Measurement:
    seconds: float
    peak_mib: float
    user_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s | {self.peak_mib:.0f} MiB"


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

    def convert(self, model: Path, suffix: str, *options: str) -> Measurement:
        output = self.folder / f"out.{suffix}"
        return self.measure(
            [WEIGHTCAST, "convert", model, output, f"--threads={self.threads}", *options]
        )

    def against_llama_quantize(self, size: float) -> None:
        model = self.folder / "llama.gguf"
        models.write_llama(model, size)
        peer = self.measure(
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
    options = parser.parse_args()

    print(f"\nWhole commands on {options.threads} threads, best of {options.repeats}\n")
    print("| job | time | memory | peer | its time | its memory | times as fast |")
    print("|---|---:|---:|---|---:|---:|---:|")
    # Beside the build, because a temporary folder may be in memory.
    with tempfile.TemporaryDirectory(dir=WEIGHTCAST.parent) as folder:
        bench = Bench(Path(folder), options.threads, options.repeats)
        bench.against_llama_quantize(options.gigabytes * 1e9)
        bench.against_copying(options.gigabytes * 1e9)
        bench.growth(options.gigabytes * 1e9)


if __name__ == "__main__":
    main()
