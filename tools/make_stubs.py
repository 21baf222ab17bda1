"""Writes the type stubs of the extension module.

usage: make_stubs.py PACKAGE_FOLDER
"""

import importlib
import re
import sys
from pathlib import Path
from types import ModuleType

from nanobind.stubgen import StubGen

# Tensor has members with these names, which hide the types in its other signatures.
HIDDEN_TYPES = {
    "bool": "builtins",
    "float": "builtins",
    "int": "builtins",
    "dtype": "stepgrad._C.core",
}
SIGNATURE = re.compile(r" *(def |\w+: \w+ = )")
# Not the name of the function, or of a parameter.
HIDDEN = re.compile(rf"(?<![\w.])(?:{'|'.join(HIDDEN_TYPES)})\b(?![(.]|: (?!\.\.\.))")


def stub_of(module: ModuleType) -> str:
    generator = StubGen(module, include_private=True)  # Such as `add_`.
    generator.put(module)
    lines = str(generator.get()).splitlines()
    if hasattr(module, "Tensor"):
        imports = [f"import {home}" for home in sorted(set(HIDDEN_TYPES.values()))]
        lines = [*imports, *(qualify(x) if SIGNATURE.match(x) else x for x in lines)]
    return "\n".join([*lines, ""])


def qualify(signature: str) -> str:
    return HIDDEN.sub(lambda name: f"{HIDDEN_TYPES[name[0]]}.{name[0]}", signature)


def main(package: Path) -> None:
    sys.path.insert(0, str(package.parent))
    root, folder = importlib.import_module("stepgrad._C"), package / "_C"
    parts = {name: part for name, part in vars(root).items() if isinstance(part, ModuleType)}
    folder.mkdir(exist_ok=True)
    for name, part in parts.items():
        (folder / f"{name}.pyi").write_text(stub_of(part), encoding="utf-8")
    imports = "".join(f"from . import {name} as {name}\n" for name in parts)
    (folder / "__init__.pyi").write_text(f"{imports}\nversion: str\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
