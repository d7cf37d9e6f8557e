"""Times loading into torch beside the gguf and safetensors packages, with every byte read."""

import argparse
import math
import os
import tempfile
import time
from collections.abc import Callable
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


def timed(load: Loader, path: Path) -> tuple[float, float]:
    """A mapped file is read only when it is used, so the time includes a sum of every value."""
    start = time.perf_counter()
    tensors = load(path)
    total = sum(tensors[name].sum().item() for name in sorted(tensors))
    return time.perf_counter() - start, total


def compare(job: str, path: Path, ours: Loader, peer: str, theirs: Loader, repeats: int) -> None:
    os.sync()
    runs = [(timed(ours, path), timed(theirs, path)) for _ in range(repeats)]
    (our_time, our_sum), (their_time, their_sum) = (min(each) for each in zip(*runs, strict=True))
    if not math.isclose(our_sum, their_sum, rel_tol=1e-4):
        raise SystemExit(f"{job}: the sums differ, {our_sum} and {their_sum}")
    print(
        f"| {job} | {our_time:.2f} s | {peer} | {their_time:.2f} s | {their_time / our_time:.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    def ours(path: Path) -> dict[str, torch.Tensor]:
        return weightcast.load(path, "torch", threads=options.threads)

    def ours_mapped(path: Path) -> dict[str, torch.Tensor]:
        return weightcast.load(path, "torch", mmap=True)

    with tempfile.TemporaryDirectory(dir=Path(__file__).parent.parent / "build") as folder:
        plain, packed = Path(folder, "model.safetensors"), Path(folder, "model.gguf")
        count = math.ceil(options.gigabytes * 1e9 / 4 / 3072**2)
        models.write_safetensors(
            plain, {f"blocks.{i}.to_q.weight": (3072, 3072) for i in range(count)}
        )
        weightcast.convert(plain, packed, type="q4_k")
        size = f"{plain.stat().st_size / 1e9:.1f} GB"
        print("| into torch | time | peer | its time | times as fast |\n|---|---:|---|---:|---:|")
        compare(f"Q4_K GGUF, to {size} of F32", packed, ours, "gguf", with_gguf, options.repeats)
        theirs: Loader = safetensors.torch.load_file
        job = f"F32 safetensors, {size}, `mmap=True`"
        compare(job, plain, ours_mapped, "safetensors", theirs, options.repeats)
        peers: dict[str, Loader] = {
            "safetensors": safetensors.torch.load_file,
            "safetensors, then a copy": with_safetensors_owned,
        }
        for peer, theirs in peers.items():
            compare(f"F32 safetensors, {size}", plain, ours, peer, theirs, options.repeats)


if __name__ == "__main__":
    main()
