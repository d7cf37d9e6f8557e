"""Turns the files that the tests leave behind into inputs for each parser."""

import hashlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LARGEST = 96 << 10
TESTS = """
test_conformance.py test_encodings.py test_exports.py test_folders.py test_gguf.py
test_graph_weights.py test_lora_dialects.py test_numpy.py test_onnx.py test_openvino.py
test_paddle.py test_pytorch.py test_safetensors.py test_text_models.py
test_generate.py::test_token_ids_are_those_of_transformers
"""
PARSERS_BY_SUFFIX = {
    ".safetensors": ["safetensors"],
    ".gguf": ["gguf"],
    ".npy": ["npy"],
    ".npz": ["zip"],
    ".pt": ["zip", "pickle"],
    ".pth": ["zip", "pickle"],
    ".ckpt": ["zip", "pickle"],
    ".pdparams": ["paddle"],
    ".pdiparams": ["paddle"],
    ".onnx": ["onnx"],
    ".pb": ["onnx"],
    ".xml": ["openvino"],
}
COMPANIONS = {".pdiparams": [".pdmodel", ".json"], ".onnx": [".onnx_data"], ".xml": [".bin"]}
TOKENIZER_FILE = re.compile(r"token|vocab|merges|spiece")


def joined(folder: Path, files: list[Path]) -> bytes:
    """In the form that memory_files.h reads. Empty if that would be too large."""
    if sum(file.stat().st_size for file in files) > LARGEST:
        return b""
    return b"".join(
        f"\n--8<-- {file.relative_to(folder)}\n".encode() + file.read_bytes() for file in files
    )


def inputs_in(left_behind: Path) -> Iterator[tuple[str, bytes]]:
    for path in sorted(left_behind.rglob("*")):
        if path.is_dir():
            files = sorted(file for file in path.rglob("*") if file.is_file())
            yield "tokenizer", joined(path, [f for f in files if TOKENIZER_FILE.search(f.name)])
            if any(file.parent == path and file.suffix == ".json" for file in files):
                yield "folder", joined(path, files)
        elif path.is_file():
            others = [path.with_suffix(each) for each in COMPANIONS.get(path.suffix, [])]
            for parser in PARSERS_BY_SUFFIX.get(path.suffix, []):
                yield parser, joined(path.parent, [path, *filter(Path.is_file, others)])
    for source in (ROOT / "tests").rglob("test_hub*.py"):
        for address in re.findall(r'"((?:hf://|\{hub\}/|ada/)[^"]*)"', source.read_text()):
            yield "address", address.replace("{hub}", "https://huggingface.co").encode()


def collect(corpus: Path, scratch: Path) -> None:
    tests = [f"tests/reference/{name}" for name in TESTS.split()]
    keep = [f"--basetemp={scratch}", "-o", "tmp_path_retention_policy=all"]
    subprocess.run([sys.executable, "-m", "pytest", *keep, *tests], cwd=ROOT, check=True)
    for parser, data in inputs_in(scratch):
        if data:
            (corpus / parser).mkdir(parents=True, exist_ok=True)
            (corpus / parser / hashlib.sha1(data).hexdigest()).write_bytes(data)
