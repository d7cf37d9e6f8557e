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


PEERS: dict[str, Loader] = {
    "gguf": with_gguf,
    "safetensors": safetensors.torch.load_file,
    "safetensors, `pread`": partial(safetensors.torch.load_file, backend="pread"),
}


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


def print_row(job: str, ours: Loader, peer: str, path: Path, turns: int, is_cold: bool) -> None:
    """Each turn runs both loaders, in the reverse order of the last, so that noise hits both."""
    loaders = [ours, PEERS[peer]]
    times: list[list[float]] = [[], []]
    sums = [0.0, 0.0]
    for turn in range(turns):
        for side in (1, 0) if turn % 2 else (0, 1):
            if is_cold:
                evict(path)
            seconds, sums[side] = timed(loaders[side], path)
            times[side].append(seconds)
    if not math.isclose(sums[0], sums[1], rel_tol=1e-4):
        raise SystemExit(f"the sums of {path.name} differ: {sums}")
    own, theirs = map(statistics.median, times)
    ratio = statistics.median(b / a for a, b in zip(*times, strict=True))
    cache = "cold" if is_cold else "warm"
    print(f"| {job} | {cache} | {own:.3f} s | {peer} | {theirs:.3f} s | {ratio:.2f} |", flush=True)


def layers(width: int, size: float) -> models.Shapes:
    count = math.ceil(size / 4 / width**2)
    parts = {"weight": (width, width), "bias": (width,)}
    return {f"blocks.{i}.to_q.{name}": parts[name] for i in range(count) for name in parts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--repeats", type=int, default=6, help="turns; the quick rows get more")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    copied = partial(weightcast.load, framework="torch", threads=options.threads)
    mapped = partial(copied, mmap=True)
    size, turns = options.gigabytes * 1e9, options.repeats

    with tempfile.TemporaryDirectory(dir=Path(__file__).parent.parent / "build") as folder:
        plain, packed = Path(folder, "model.safetensors"), Path(folder, "model.gguf")
        print("| into torch | page cache | time | peer | its time | times as fast |")
        print("|---|---|---:|---|---:|---:|")
        # Flux has layers of the first width, and SDXL's UNet as many tensors as the second gives.
        for width in (3072, 768):
            shapes = layers(width, size)
            models.write_safetensors(plain, shapes)
            weightcast.convert(plain, packed, type="q4_k", force=True)
            os.sync()
            count = f"{len(shapes):,} tensors"
            print_row(f"Q4_K, {count}", copied, "gguf", packed, turns, False)
            job = f"F32, {count}"
            for is_cold, many in ((False, 10 * turns), (True, 2 * turns)):
                print_row(f"{job}, `mmap=True`", mapped, "safetensors", plain, many, is_cold)
                print_row(job, copied, "safetensors, `pread`", plain, turns, is_cold)
                print_row(job, copied, "safetensors", plain, turns, is_cold)


if __name__ == "__main__":
    main()
