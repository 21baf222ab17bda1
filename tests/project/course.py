"""Keeps the pages of the course true to its programs, which are in FOLDER.

usage: course.py check FOLDER PAGE...    runs each page's commands, and compares what it shows
       course.py refresh FOLDER PAGE...  puts the present output and pictures on the pages

A `console` block holds commands, each after "$ " and followed by its output. Words and whole
numbers must match. Decimals may be off by 2% and one in the last place, and percentages by 1 point,
unless a line `<!-- within 10% and 5 points -->` stands before the block. Of a picture, the words
are compared. Every block of C++ must be an excerpt, as in docs.py.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import docs

CONSOLE = re.compile(
    r"^(?P<head>(?:<!-- within (?P<percent>\d+)% and (?P<points>\d+) points? -->\n)?```console\n)"
    r"(?P<session>(?:.*\n)*?)```",
    re.MULTILINE,
)
FIGURE = re.compile(r"-?\d+(?:\.\d+)?%|-?\d+\.\d+")
PICTURE = re.compile(r"\]\(pictures/(\S+\.svg)\)")
OTHER_SEEDS = [1, 2, 3]


def run(command, folder):
    result = subprocess.run(command, shell=True, cwd=folder, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stdout}`{command}` ended with status {result.returncode}")
    return result.stdout


def replay(session, folder):
    commands = re.findall(r"^\$ (.*)", session, re.MULTILINE)
    return "".join(f"$ {command}\n{run(command, folder)}" for command in commands)


def close(shown, actual, percent, points):
    if shown.endswith("%") or actual.endswith("%"):
        return shown[-1] == actual[-1] and abs(float(shown[:-1]) - float(actual[:-1])) <= points
    last_place = 10.0 ** -len(shown.partition(".")[2])
    return abs(float(shown) - float(actual)) <= abs(float(shown)) * percent / 100 + 1.5 * last_place


def agrees(shown, actual, percent, points):
    if FIGURE.sub("#", shown).split() != FIGURE.sub("#", actual).split():
        return False
    pairs = zip(FIGURE.findall(shown), FIGURE.findall(actual), strict=True)
    return all(close(*pair, percent, points) for pair in pairs)


def words(picture):
    texts = ElementTree.parse(picture).iterfind(".//{*}text")
    return sorted(re.findall(r"[A-Za-z]{2,}", " ".join("".join(t.itertext()) for t in texts)))


def problems(page, folder):
    text = page.read_text()
    yield from docs.excerpt_problems(page)
    for block in docs.examples(page):
        yield f"{page}:{block.line}: this code is not marked as an excerpt"
    if f"]({page.name})" not in (page.parent / "README.md").read_text():
        yield f"{page}: README.md does not list it"
    if f"```console\n$ ./{page.stem}\n" not in text:
        yield f"{page}: it does not show the output of ./{page.stem}"

    for block in CONSOLE.finditer(text):
        shown, actual = block["session"], replay(block["session"], folder)
        if not agrees(shown, actual, int(block["percent"] or 2), int(block["points"] or 1)):
            yield f"{page}: it shows\n{shown}but the output is\n{actual}"

    drawn = {picture.name for picture in folder.glob("*.svg")}
    if drawn != set(PICTURE.findall(text)):
        yield f"{page}: it should show the pictures {sorted(drawn)}, and no others"
    for name in drawn:
        kept = page.parent / "pictures" / name
        if kept.exists() and words(kept) != words(folder / name):
            yield f"{kept}: the program now draws another picture"

    for seed in OTHER_SEEDS:
        run(f"./{page.stem} {seed}", folder)


def check(page, folder):
    if found := list(problems(page, folder)):
        sys.exit("\n".join([*found, "`make course-pages` renews the output and the pictures."]))


def refresh(page, folder):
    def renewed(block):
        return f"{block['head']}{replay(block['session'], folder)}```"

    page.write_text(CONSOLE.sub(renewed, page.read_text()))
    for picture in folder.glob("*.svg"):
        shutil.copy(picture, page.parent / "pictures")


if __name__ == "__main__":
    actions = {"check": check, "refresh": refresh}
    if len(sys.argv) < 4 or sys.argv[1] not in actions:
        sys.exit(__doc__)
    programs = Path(sys.argv[2]).resolve()
    for page in map(Path, sys.argv[3:]):
        with tempfile.TemporaryDirectory() as empty:
            for file in [programs / page.stem, *page.parent.glob(f"{page.stem[:3]}*.c")]:
                (Path(empty) / file.name).symlink_to(file.resolve())
            actions[sys.argv[1]](page, Path(empty))
