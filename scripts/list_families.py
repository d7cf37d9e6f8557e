"""Rewrites the list of families in docs/families.md from their descriptions."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Description = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/families.md"
START = "<!-- scripts/list_families.py writes this list. -->\n"
END = "<!-- End of the list. -->\n"
PURPOSES = {
    "denoiser": "Denoisers",
    "vae": "Autoencoders",
    "text": "Text models",
    "controlnet": "ControlNets",
    "ip-adapter": "IP-Adapters",
    "vision": "Image encoders",
    "other": "Others",
}
FAMILIES: dict[str, Description] = {
    path.stem: json.loads(path.read_text())
    for path in sorted((ROOT / "src/families/data").glob("*.json"), key=lambda path: path.stem)
}


def inherited(family: Description, field: str) -> Any:
    if field in family or "extends" not in family:
        return family.get(field)
    return inherited(FAMILIES[family["extends"]], field)


def label(family: Description) -> str:
    return f"{family['title']} (`{family['name']}`)"


def labels(families: Iterable[Description]) -> str:
    return "; ".join(map(label, families))


def row(family: Description) -> str:
    programs = family.get("programs", {})
    cells = [
        label(family),
        ", ".join(sorted(family["signs"])),
        "Yes" if inherited(family, "pipeline") else "",
        ", ".join(name for name, entry in programs.items() if "gguf" in entry),
    ]
    return f"| {' | '.join(cells)} |"


def lines() -> Iterator[str]:
    by_purpose = {
        heading: [
            family
            for family in FAMILIES.values()
            if "signs" in family and (inherited(family, "purpose") or "denoiser") == purpose
        ]
        for purpose, heading in PURPOSES.items()
    }
    yield "| Family | Namings | Whole pipeline | [Targets](targets.md) that run its GGUF |"
    yield "|---|---|---|---|"
    for families in by_purpose.values():
        yield from (row(family) for family in families if inherited(family, "names"))
    yield "\nThese are recognised and quantized, but have no table of names:\n"
    for heading, families in by_purpose.items():
        if plain := labels(family for family in families if not inherited(family, "names")):
            yield f"- **{heading}:** {plain}."
    by_loras = [each for each in FAMILIES.values() if "signs" not in each and "adapters" in each]
    yield f"\nThese are known only by their LoRAs: {labels(by_loras)}."


def page() -> str:
    """The page with its list brought up to date."""
    text = PAGE.read_text()
    listing = "".join(f"{line}\n" for line in lines())
    return f"{text.partition(START)[0]}{START}\n{listing}\n{END}{text.partition(END)[2]}"


if __name__ == "__main__":
    PAGE.write_text(page())
