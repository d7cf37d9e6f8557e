"""Times downloads into an empty cache, by weightcast and by huggingface_hub in turn."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WEIGHTCAST = Path(__file__).resolve().parent.parent / "build/weightcast"
MODELS = {
    "google/flan-t5-small": ["*.safetensors", "*.json", "*.model"],
    "Xenova/all-MiniLM-L6-v2": ["onnx/model.onnx", "onnx/model_quantized.onnx", "*.json", "*.txt"],
}

# It times itself, so starting Python and importing do not count against it.
PEER = """
import sys, time
from huggingface_hub import snapshot_download
start = time.perf_counter()
snapshot_download(sys.argv[1], cache_dir=sys.argv[2], allow_patterns=sys.argv[3:])
print(time.perf_counter() - start)
"""


def ours(model: str, cache: str) -> float:
    includes = [f"--include={glob}" for glob in MODELS[model]]
    start = time.perf_counter()
    subprocess.check_output([WEIGHTCAST, "pull", model, "--cache-dir", cache, "-q", *includes])
    return time.perf_counter() - start


def theirs(model: str, cache: str) -> float:
    quiet = os.environ | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    command = [sys.executable, "-c", PEER, model, cache, *MODELS[model]]
    return float(subprocess.check_output(command, env=quiet))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats

    print(f"\nDownloads, median of {repeats}\n")
    print("| repository | size | weightcast | huggingface_hub | times as fast |")
    print("|---|---:|---:|---:|---:|")
    for model in MODELS:
        seconds: dict[object, list[float]] = {ours: [], theirs: []}
        sizes = set()
        for turn in range(repeats):
            for client in (ours, theirs) if turn % 2 else (theirs, ours):
                os.sync()
                with tempfile.TemporaryDirectory(dir=WEIGHTCAST.parent) as cache:
                    seconds[client].append(client(model, cache))
                    files = Path(cache).glob("*/snapshots/**/*")
                    sizes.add(sum(file.stat().st_size for file in files if file.is_file()))
        if len(sizes) != 1:
            raise SystemExit(f"the clients fetched different amounts of {model}: {sizes}")
        own, peer = (statistics.median(seconds[client]) for client in (ours, theirs))
        size = f"{sizes.pop() / 1e6:.0f} MB"
        print(f"| {model} | {size} | {own:.2f} s | {peer:.2f} s | {peer / own:.1f} |", flush=True)


if __name__ == "__main__":
    main()
