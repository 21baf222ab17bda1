"""Keeps the C++ in the documents true.

usage: docs.py generate SOURCE PAGE...  writes a program with each page's blocks as one function
       docs.py check PROGRAM PAGE...    runs each page in an empty folder, and checks the excerpts

A block marked `cpp definitions` stands before that function. One marked `excerpt`, in any language,
is not compiled: it follows a line `<!-- from PATH -->`, and must be in that file, apart from
indentation.
"""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(
    r"^(?: *<!-- from (?P<source>\S+) -->\n+)? *```(?:cpp|c\+\+|\w+(?= excerpt))(?P<mark>.*)\n"
    r"(?P<code>(?:.*\n)*?) *```",
    re.MULTILINE,
)
INCLUDE = re.compile(r"^ *#include.*", re.MULTILINE)


@dataclass
class Block:
    line: int
    code: str
    mark: str
    source: str | None


def read_blocks(page):
    text = page.read_text()
    return [
        Block(
            line=text.count("\n", 0, match.start("code")) + 1,
            code=match["code"],
            mark=match["mark"].strip(),
            source=match["source"],
        )
        for match in BLOCK.finditer(text)
    ]


def examples(page):
    return [block for block in read_blocks(page) if block.mark != "excerpt"]


def generate(source, pages):
    head = ["#include <iostream>", "#include <stepgrad/quant.hpp>"]
    body = []
    for number, page in enumerate(pages):
        definitions, statements = [], []
        for block in examples(page):
            head += INCLUDE.findall(block.code)
            part = definitions if block.mark == "definitions" else statements
            part += [f"#line {block.line} {json.dumps(str(page))}", INCLUDE.sub("", block.code)]
        body += [f"namespace page_{number} {{", *definitions, "void run() {", *statements, "}}"]
    table = ", ".join(f"page_{number}::run" for number in range(len(pages)))
    main = f"int main(int, char** argv) {{ std::vector{{{table}}}.at(std::stoi(argv[1]))(); }}\n"
    source.write_text("\n".join([*head, "using namespace stepgrad;", *body, main]))


def unindented(text):
    return "".join(f"\n{line.strip()}" for line in text.splitlines()) + "\n"


def excerpt_problems(page):
    for block in read_blocks(page):
        if block.mark != "excerpt":
            continue
        if block.source is None or not (ROOT / block.source).is_file():
            yield f"{page}:{block.line}: an excerpt needs <!-- from PATH --> with an existing file"
        elif unindented(block.code) not in unindented((ROOT / block.source).read_text()):
            yield f"{page}:{block.line}: this excerpt is not in {block.source}"


def tour_problems(page):
    """The tour must stay an afternoon's reading."""
    files = re.findall(r"^\| \d+ \| `(\S+)`", page.read_text(), re.MULTILINE)
    lines = sum(len((ROOT / file).read_text().splitlines()) for file in files)
    if not 0 < len(files) <= 12 or lines > 2000:
        yield f"{page}: it visits {len(files)} files of {lines} lines; keep to 12 and 2000"


def check(program, pages):
    problems = []
    for number, page in enumerate(pages):
        print(f"{page.name}: {len(read_blocks(page))} blocks", flush=True)
        problems += excerpt_problems(page)
        if page.name == "tour.md":
            problems += tour_problems(page)
        with tempfile.TemporaryDirectory() as folder:
            result = subprocess.run([program.resolve(), str(number)], cwd=folder)
        if result.returncode != 0:
            problems.append(f"{page}: its examples ended with status {result.returncode}")
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    commands = {"generate": generate, "check": check}
    if len(sys.argv) < 4 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](Path(sys.argv[2]), [Path(page) for page in sys.argv[3:]])
