"""Fails if a file includes a header from a layer that comes after its own."""

import re
import sys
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


def main() -> int:
    faults = []
    for path in sorted([*SOURCE.rglob("*.h"), *SOURCE.rglob("*.cpp")]):
        own = LAYERS.index(path.relative_to(SOURCE).parts[0])
        for layer in re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE):
            if layer in LAYERS[own + 1 :]:
                faults.append(f"{path} includes a header of {layer}/")
    print("\n".join(faults) or "layers: in order")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
