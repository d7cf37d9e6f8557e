"""Times all-MiniLM-L6-v2 in `weightcast run` and in each runtime's Python package, in turn."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

WEIGHTCAST = Path(__file__).resolve().parent.parent / "build/weightcast"
MODEL = "Xenova/all-MiniLM-L6-v2"
FOLDER = Path(os.environ["WEIGHTCAST_CACHE"]) / "models" / MODEL
GRAPH = FOLDER / "onnx/model.onnx"
SHAPES = [(1, 16), (1, 128), (8, 128)]
ENVIRONMENT = os.environ | {"VIRTUAL_ENV": sys.prefix, "ORT_DISABLE_TELEMETRY": "1", "CI": "true"}

# Each in a process of its own, like ours, so that no idle thread pool spins beside the other.
PEER = """
import statistics, sys, time
import numpy as np
runtime, graph, folder, threads, runs = sys.argv[1:]
inputs = dict(np.load(f"{folder}/inputs.npz"))
if runtime == "onnxruntime":
    import onnxruntime
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    session = onnxruntime.InferenceSession(graph, options)
    infer = lambda: session.run(None, inputs)
else:
    import openvino
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(graph, "CPU", settings).create_infer_request()
    infer = lambda: request.infer(inputs)
np.save(f"{folder}/theirs.npy", infer()[0])
seconds = []
for _ in range(int(runs)):
    start = time.perf_counter()
    infer()
    seconds.append(time.perf_counter() - start)
print(statistics.median(seconds))
"""


def ours(runtime: str, folder: str, threads: int, runs: int) -> float:
    command = [str(WEIGHTCAST), "run", str(GRAPH), "--json", "--force", f"--runtime={runtime}"]
    command += [f"--input={folder}/inputs.npz", f"--output={folder}/ours.npy"]
    command += [f"--threads={threads}", f"--repeat={runs}"]
    report = json.loads(subprocess.check_output(command, env=ENVIRONMENT))
    return float(report["latency"]["median_seconds"])


def theirs(runtime: str, folder: str, threads: int, runs: int) -> float:
    command = [sys.executable, "-c", PEER, runtime, str(GRAPH), folder, str(threads), str(runs)]
    return float(subprocess.check_output(command, env=ENVIRONMENT))


def compare(runtime: str, shape: tuple[int, int], threads: int, turns: int) -> str:
    ids = np.random.default_rng(0).integers(1000, 30000, shape)
    runs = max(10, 8000 // ids.size)
    seconds: dict[object, list[float]] = {ours: [], theirs: []}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(
            f"{folder}/inputs.npz",
            input_ids=ids,
            attention_mask=ids * 0 + 1,
            token_type_ids=ids * 0,
        )
        for turn in range(turns):
            for side in (ours, theirs) if turn % 2 else (theirs, ours):
                seconds[side].append(side(runtime, folder, threads, runs))
        error = np.abs(np.load(f"{folder}/ours.npy") - np.load(f"{folder}/theirs.npy")).max()
    own, peer = (1000 * statistics.median(seconds[side]) for side in (ours, theirs))
    size = f"{shape[0]} x {shape[1]}"
    return f"| {runtime} | {size} | {own:.2f} ms | {peer:.2f} ms | {own / peer:.3f} | {error:.1g} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    if not GRAPH.exists():
        subprocess.check_output(
            [WEIGHTCAST, "pull", MODEL, "--include=onnx/model.onnx", "--to", FOLDER]
        )

    print(f"\nMedian latency on {options.threads} threads, over {options.turns} turns\n")
    print("| runtime | tokens | weightcast | Python | ratio | largest difference |")
    print("|---|---:|---:|---:|---:|---:|")
    for runtime in ["onnxruntime", "openvino"]:
        for shape in SHAPES:
            print(compare(runtime, shape, options.threads, options.turns), flush=True)


if __name__ == "__main__":
    main()
