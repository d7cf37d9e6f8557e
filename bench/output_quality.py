"""How far quantizing moves the output of trained models: weightcast's encoders beside ggml's on the
same tensors, and --size beside the fixed mixes."""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

import ggml_library
from subjects import ROOT, SUBJECTS, Subject, Weights

TYPES = ["Q2_K", "Q3_K", "IQ4_XS", "Q4_K"]
MIXES = ["Q3_K_M", "Q4_K_M"]
RESAMPLINGS = 2000


@dataclass
class Outcome:
    weight_error: float
    distances: NDArray[np.float64]

    def against(self, other: "Outcome") -> str:
        """The ratio of the means, and its 95% interval when the test inputs are resampled."""
        count = len(self.distances)
        draws = np.random.default_rng(0).integers(0, count, (RESAMPLINGS, count))
        ratios = self.distances[draws].mean(1) / other.distances[draws].mean(1)
        low, high = np.percentile(ratios, [2.5, 97.5])
        return f"{self.distances.mean() / other.distances.mean():.2f} ({low:.2f} to {high:.2f})"


def write_imatrix(path: Path, importance: Weights) -> None:
    writer = gguf.GGUFWriter(path, "")
    writer.add_type("imatrix")
    for name, means in importance.items():
        writer.add_tensor(f"{name}.in_sum2", means[None])
        writer.add_tensor(f"{name}.counts", np.ones((1, 1), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class Trial:
    def __init__(self, subject: Subject, folder: Path) -> None:
        self.subject = subject
        self.importance = subject.importance()
        self.source = folder / "model.safetensors"
        self.output = folder / "model.gguf"
        self.imatrix = folder / "imatrix.gguf"
        safetensors.numpy.save_file(subject.weights, self.source)
        write_imatrix(self.imatrix, self.importance)

    def outcome(self, changed: Weights) -> Outcome:
        error = signal = 0.0
        for name, values in changed.items():
            original = self.subject.weights[name].ravel()
            miss = values.ravel() - original
            error += float(miss @ miss)
            signal += float(original @ original)
        return Outcome((error / signal) ** 0.5, self.subject.distances(changed))

    def by_ggml(self, dtype: str, is_weighted: bool) -> Outcome:
        changed = {}
        for name in self.subject.layers():
            importance = self.importance[name] if is_weighted else None
            packed = ggml_library.encode(self.subject.weights[name], dtype, importance)
            changed[name] = ggml_library.decode(packed, dtype)
        return self.outcome(changed)

    def by_weightcast(self, is_weighted: bool, *options: str) -> tuple[Outcome, int]:
        """And the size of the file. It is ggml that decodes it."""
        command = [ROOT / "build/weightcast", "convert", self.source, self.output, *options]
        command += ["--layout=keep", "--force", "--json"]
        command += [f"--imatrix={self.imatrix}"] if is_weighted else []
        report = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout
        changed = {}
        for tensor in gguf.GGUFReader(self.output).tensors:
            dtype, data = tensor.tensor_type.name, tensor.data
            is_packed = data.dtype == np.uint8
            changed[tensor.name] = (
                ggml_library.decode(data.view(np.uint8), dtype) if is_packed else data.astype("f4")
            )
        return self.outcome(changed), json.loads(report)["bytes"]

    def encoder_row(self, dtype: str, is_weighted: bool) -> str:
        options = [f"--type={dtype}", *(f"--include={name}" for name in self.subject.layers())]
        theirs = self.by_ggml(dtype, is_weighted)
        default, _ = self.by_weightcast(is_weighted, *options)
        best, _ = self.by_weightcast(is_weighted, *options, "--effort=best")
        errors = [f"{each.weight_error / theirs.weight_error:.3f}" for each in (default, best)]
        cells = [f"{theirs.distances.mean():#.3g}", default.against(theirs), best.against(theirs)]
        return row(
            self.subject, dtype, is_weighted, *cells, "" if is_weighted else ", ".join(errors)
        )

    def size_row(self, mix: str, is_weighted: bool) -> str:
        fixed, size = self.by_weightcast(is_weighted, f"--type={mix}")
        fitted, fitted_size = self.by_weightcast(is_weighted, f"--size={size}")
        if fitted_size > size:
            raise SystemExit(f"--size {size} wrote {fitted_size} bytes")
        cells = [f"{size / 1e6:.1f} MB", f"{fixed.distances.mean():#.3g}", fitted.against(fixed)]
        return row(self.subject, mix, is_weighted, *cells)


def row(subject: Subject, dtype: str, is_weighted: bool, *cells: str) -> str:
    return "| " + " | ".join([subject.title, dtype, "yes" if is_weighted else "no", *cells]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    parser.add_argument("--types", nargs="*", default=TYPES)
    parser.add_argument("--mixes", nargs="*", default=MIXES)
    options = parser.parse_args()

    print("| model | type | imatrix | ggml | default | best | weight error: default, best |")
    print("|---|---|---|---:|---|---|---|")
    sizes = ["| model | mix | imatrix | size | the mix | `--size` |", "|---|---|---|---:|---:|---|"]
    for model in options.models:
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(SUBJECTS[model](), Path(folder))
            for dtype in options.types:
                for is_weighted in (False, True):
                    print(trial.encoder_row(dtype, is_weighted), flush=True)
            sizes += [trial.size_row(mix, each) for mix in options.mixes for each in (False, True)]
    print("", *sizes, sep="\n")


if __name__ == "__main__":
    main()
