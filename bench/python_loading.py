"""Times loading into torch beside the gguf and safetensors packages, with every byte read."""

import argparse
import math
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gguf
import safetensors.torch
import torch

import models
import weightcast

Loader = Callable[[Path], dict[str, torch.Tensor]]


def with_gguf(path: Path) -> dict[str, torch.Tensor]:
    return {
        tensor.name: torch.from_numpy(gguf.dequantize(tensor.data, tensor.tensor_type))
        for tensor in gguf.GGUFReader(path).tensors
    }


def with_safetensors_owned(path: Path) -> dict[str, torch.Tensor]:
    return {name: each.clone() for name, each in safetensors.torch.load_file(path).items()}


def evict(path: Path) -> None:
    """From the page cache, as before a first load."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def timed(load: Loader, path: Path) -> tuple[float, float]:
    """A mapped file may be read only when it is used, so the time includes a sum of every value."""
    start = time.perf_counter()
    tensors = load(path)
    total = sum(tensors[name].sum().item() for name in sorted(tensors))
    return time.perf_counter() - start, total


def medians(loaders: dict[str, Loader], path: Path, turns: int, is_cold: bool) -> dict[str, float]:
    """Each turn runs every loader, in the reverse order of the last, so that noise hits all."""
    times: dict[str, list[float]] = {name: [] for name in loaders}
    sums = {}
    for turn in range(turns):
        for name in reversed(loaders) if turn % 2 else loaders:
            if is_cold:
                evict(path)
            seconds, sums[name] = timed(loaders[name], path)
            times[name].append(seconds)
    if not math.isclose(min(sums.values()), max(sums.values()), rel_tol=1e-4):
        raise SystemExit(f"the sums of {path.name} differ: {sums}")
    return {name: statistics.median(each) for name, each in times.items()}


def print_row(job: str, cache: str, times: dict[str, float], ours: str, peer: str) -> None:
    cells = f"{times[ours]:.3f} s | {peer} | {times[peer]:.3f} s | {times[peer] / times[ours]:.2f}"
    print(f"| {job} | {cache} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--repeats", type=int, default=4, help="turns; the quick rows get more")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    ours = partial(weightcast.load, framework="torch", threads=options.threads)

    with tempfile.TemporaryDirectory(dir=Path(__file__).parent.parent / "build") as folder:
        plain, packed = Path(folder, "model.safetensors"), Path(folder, "model.gguf")
        count = math.ceil(options.gigabytes * 1e9 / 4 / 3072**2)
        models.write_safetensors(
            plain, {f"blocks.{i}.to_q.weight": (3072, 3072) for i in range(count)}
        )
        weightcast.convert(plain, packed, type="q4_k")
        os.sync()
        size = f"{plain.stat().st_size / 1e9:.1f} GB"
        print("| into torch | page cache | time | peer | its time | times as fast |")
        print("|---|---|---:|---|---:|---:|")
        times = medians({"ours": ours, "gguf": with_gguf}, packed, options.repeats, False)
        print_row(f"Q4_K GGUF, to {size} of F32", "warm", times, "ours", "gguf")

        job = f"F32 safetensors, {size}"
        loaders: dict[str, Loader] = {
            "mapped": partial(ours, mmap=True),
            "safetensors": safetensors.torch.load_file,
            "ours": ours,
            "safetensors, then a copy": with_safetensors_owned,
        }
        for cache, turns in (("warm", 3 * options.repeats), ("cold", options.repeats)):
            times = medians(loaders, plain, turns, cache == "cold")
            print_row(f"{job}, `mmap=True`", cache, times, "mapped", "safetensors")
            print_row(job, cache, times, "ours", "safetensors")
            print_row(job, cache, times, "ours", "safetensors, then a copy")


if __name__ == "__main__":
    main()
