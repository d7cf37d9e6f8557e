"""The headers of published models and LoRAs, against what each file is known to be.

A listing is gzipped JSON with the file's `family`, and the type and shape of each of its `tensors`.
"""

import gzip
import json
import math
import re
from pathlib import Path

from support.command import report

BYTES = {"F64": 8, "I64": 8, "F32": 4, "I32": 4, "F16": 2, "BF16": 2}
# The listings' labels that weightcast spells otherwise, or divides among several families.
FAMILIES_OF = {
    "ip-adapter": "flux-ip-adapter",
    "minimax-h3": "minimax-h3(-pruned)?",
    "qwen-image-controlnet": "qwen-image-controlnet(-blockwise)?",
    "umt5": "(wan-)?umt5",
    "wan": "wan(-animate(-2)?)?",
}


def pytest_generate_tests(metafunc):
    paths = sorted(Path(metafunc.config.getoption("listings")).resolve().glob("*.json.gz"))
    assert paths
    metafunc.parametrize("path", paths, ids=lambda path: path.name.removesuffix(".json.gz"))


def write_sparse(tensors):
    """Zeros that take no room, but for the tensors that are read on opening a file."""
    header, contents, end = {}, {}, 0
    for name, (dtype, shape) in tensors.items():
        size = math.prod(shape) * BYTES.get(dtype, 1)
        if name.endswith(".comfy_quant"):
            contents[end] = b'{"format":"float8_e4m3fn"}'.ljust(size)
        elif name.endswith(".alpha"):
            contents[end] = b"\x40" * size
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]}
        end += size
    text = json.dumps(header).encode()
    with open("model.safetensors", "wb") as file:
        start = file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(start + end)
        for offset, content in contents.items():
            file.seek(start + offset)
            file.write(content)
    return file.name


def test_a_published_file_is_called_what_it_is(path):
    listing = json.loads(gzip.decompress(path.read_bytes()))
    found = report("inspect", write_sparse(listing["tensors"]))
    label = listing["family"]
    family = (found["lora"] or found)["family"]
    assert re.fullmatch(FAMILIES_OF.get(label, re.escape(label)), family or "")
    assert found["comfyui_folder"]
    assert [name for each in found["recognised"] for name in each["unknown_tensors"]] == []
