"""Checks that includes go core <- nn <- quant <- examples <- bench, and that nn knows nothing of
quantization."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYERS = ["core", "nn", "quant", "examples", "bench", "python", "tests"]
INCLUDE = re.compile(r'\s*#\s*include\s*[<"](.+?)[>"]')
QUANTIZATION = re.compile(r"quant(?!it|ile)", re.IGNORECASE)


def layer_of(header: str, includer: Path) -> str | None:
    """None for a header of the system's or of a library's."""
    if header.startswith("stepgrad/"):
        return Path(header).parts[1].removesuffix(".hpp")
    for folder in (includer.parent, ROOT / "examples", ROOT / "tests"):
        path = (folder / header).resolve()
        if path.is_file() and path.is_relative_to(ROOT):
            return path.relative_to(ROOT).parts[0]
    return None


def violations(layer: str, path: Path) -> Iterator[str]:
    above = LAYERS[LAYERS.index(layer) + 1 :]
    for number, line in enumerate(path.read_text().splitlines(), 1):
        place = f"{path.relative_to(ROOT)}:{number}"
        if (include := INCLUDE.match(line)) and layer_of(include[1], path) in above:
            yield f"{place}: {layer} includes {include[1]}, from a layer above it"
        if layer == "nn" and QUANTIZATION.search(line):
            yield f"{place}: nn mentions quantization"


def main() -> int:
    found = [
        violation
        for layer in LAYERS
        for path in sorted((ROOT / layer).rglob("*.[ch]pp"))
        for violation in violations(layer, path)
    ]
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
