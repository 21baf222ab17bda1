"""Checks that what the pages refer to exists: links, anchors, paths, make targets and C++ names."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ["bench", "cmake", "core", "docs", "examples", "nn", "python", "quant", "tests", "tools"]
FENCED = re.compile(r"^ *```(\w*).*\n((?:.*\n)*?) *```", re.MULTILINE)
CODE = re.compile(r"`([^`]+)`")
LINK = re.compile(r"\]\(([^)#\s]*)(?:#([^)\s]*))?\)")
PATH = re.compile(rf"(?<![\w/.<-])(?:{'|'.join(FOLDERS)})/[\w/.*-]*[\w*/]")
MAKE = re.compile(r"(?:^|&& )make((?: [a-z][a-z-]*\b(?![=\w]))+)", re.MULTILINE)
CPP_NAME = re.compile(r"\b(nn|quant)((?:::\w+)+)")


def files(pattern, folders=FOLDERS):
    return sorted(path for folder in folders for path in (ROOT / folder).rglob(pattern))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    prose = CODE.sub("", FENCED.sub("", page.read_text()))
    for path, anchor in LINK.findall(prose):
        if "://" not in path:
            yield (page.parent / path).resolve() if path else page, anchor


def declared_words(layer):
    return set(re.findall(r"\w+", "".join(path.read_text() for path in files("*.hpp", [layer]))))


TARGETS = set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
DECLARED = {layer: declared_words(layer) for layer in ("nn", "quant")}


def missing(page):
    for target, anchor in links(page):
        if not target.exists():
            yield f"the file {target}"
        elif anchor and anchor not in anchors(target):
            yield f"the heading #{anchor} in {target.name}"

    text = page.read_text()
    commands = [code for language, code in FENCED.findall(text) if language == "sh"]
    code = "\n".join(CODE.findall(FENCED.sub("", text)) + commands)
    for path in PATH.findall(code):
        if not any(ROOT.glob(path)):
            yield f"the path {path}"
    for target in " ".join(MAKE.findall(code)).split():
        if target not in TARGETS:
            yield f"the make target {target}"
    for layer, names in CPP_NAME.findall(code):
        if not set(names.split("::")[1:]) <= DECLARED[layer]:
            yield f"the name {layer}{names}"


def problems():
    manual = [*sorted(ROOT.glob("*.md")), *files("*.md", ["docs"])]
    for page in {*manual, *files("*.md")}:
        yield from (f"{page}: {thing} does not exist" for thing in missing(page))
    listed = {target for target, _ in links(ROOT / "README.md")} | {ROOT / "README.md"}
    yield from (f"{page}: README.md does not link to it" for page in manual if page not in listed)


if __name__ == "__main__":
    sys.exit("\n".join(sorted(problems())) or None)
