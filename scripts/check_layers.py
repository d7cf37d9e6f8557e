"""Fails if a file includes a header of a later layer, or a system header outside src/io/os."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"
LAYERS = (
    "core",
    "io",
    "hub",
    "kernels",
    "encodings",
    "formats",
    "transforms",
    "families",
    "adapters",
    "graphs",
    "open",
    "quantize",
    "convert",
    "examine",
    "lora",
    "sharing",
    "runtime",
    "diffusion",
    "commands",
    "cli",
)
SYSTEM_FOLDER = SOURCE / "io" / "os"
# Any other header in angle brackets that has a folder or an ending counts as the system's.
PORTABLE_HEADERS = (
    "CLI/",
    "curl/",
    "Eigen/",
    "fmt/",
    "hwy/",
    "iconv.h",
    "nlohmann/",
    "openssl/",
    "png.h",
    "pugixml.hpp",
    "re2/",
    "utf8proc.h",
    "wmmintrin.h",
    "yaml.h",
    "zlib.h",
)


def faults_in(path: Path) -> Iterator[str]:
    text = path.read_text()
    own = LAYERS.index(path.relative_to(SOURCE).parts[0])
    for layer in re.findall(r'^#include "(\w+)/', text, re.MULTILINE):
        if layer in LAYERS[own + 1 :]:
            yield f"{path} includes a header of {layer}/"
    if path.is_relative_to(SYSTEM_FOLDER):
        return
    for header in re.findall(r"^#include <(\S*[./]\S*)>", text, re.MULTILINE):
        if not header.startswith(PORTABLE_HEADERS):
            yield f"{path} includes the system header {header}; go through io/os/os.h"


def main() -> int:
    paths = sorted([*SOURCE.rglob("*.h"), *SOURCE.rglob("*.cpp")])
    faults = [fault for path in paths for fault in faults_in(path)]
    print("\n".join(faults) or "layers: in order")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
