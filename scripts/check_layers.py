"""Fails if a file includes a header of a later layer, or a system header outside src/io/os.

The command and the Python module must also leave opening and converting to src/commands.
"""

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
FRONT_ENDS = (SOURCE / "cli", SOURCE.parent / "python" / "native")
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


def shortcuts_in(path: Path) -> Iterator[str]:
    for layer in re.findall(r'^#include "(open|convert)/', path.read_text(), re.MULTILINE):
        yield f"{path} includes a header of {layer}/; go through src/commands"


def sources_in(*folders: Path) -> list[Path]:
    return sorted(path for each in folders for path in (*each.rglob("*.h"), *each.rglob("*.cpp")))


def main() -> int:
    faults = [fault for path in sources_in(SOURCE) for fault in faults_in(path)]
    faults += [fault for path in sources_in(*FRONT_ENDS) for fault in shortcuts_in(path)]
    print("\n".join(faults) or "layers: in order")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
