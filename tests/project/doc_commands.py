"""Tries the shell blocks of the pages.

usage: doc_commands.py STEPGRAD PAGE...

A page's lines that call the command run in order, in a folder with small made-up data under the
names that they use. The other programs train for minutes, so only their flags are checked.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from programs import write_idx

BLOCK = re.compile(r"^```sh\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?:^|\| )(?:build/bin/)?stepgrad ")
PROGRAM = re.compile(r"build/bin/(stepgrad-[\w-]+)((?: [a-z]+\b)?)([^#]*)")
FASHION_MNIST = "/usr/share/datasets/fashion-mnist"


def shell_lines(page):
    """Without those that leave something out."""
    lines = "".join(BLOCK.findall(page.read_text())).replace("\\\n", "").splitlines()
    return [line for line in lines if " ... " not in line]


def write_data(folder):
    generator = random.Random(0)
    rows = [",".join(f"{generator.gauss(i % 3, 0.3):.2f}" for _ in range(4)) for i in range(30)]
    labelled = [f"{row},{'xyz'[i % 3]}" for i, row in enumerate(rows)]
    (folder / "iris.csv").write_text("\n".join(["a,b,c,d,species", *labelled]))
    (folder / "new_flowers.csv").write_text("\n".join(["a,b,c,d", *rows]))
    (folder / "digits").mkdir()
    for split in ("train", "t10k"):
        pixels = generator.randbytes(8 * 8 * 8)
        write_idx(folder / f"digits/{split}-images-idx3-ubyte.gz", [8, 8, 8], pixels)
        write_idx(folder / f"digits/{split}-labels-idx1-ubyte.gz", [8], [0, 1] * 4)


def shortened(line):
    """For one epoch, on the made-up data."""
    line = line.replace(FASHION_MNIST, "digits").replace("build/bin/", "")
    if "--epochs" in line or "--resume" in line:
        return line
    return re.sub(r"stepgrad (train|sweep)", r"\g<0> --epochs 1", line)


def problems(page, programs):
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as folder:

        def run(line):
            print(f"{page.name}: {line}", flush=True)
            return subprocess.run(
                line, shell=True, cwd=folder, env=environment, capture_output=True, text=True
            )

        write_data(Path(folder))
        for line in shell_lines(page):
            if COMMAND.search(line) and (result := run(shortened(line))).returncode != 0:
                yield f"{page}: `{line}` failed: {result.stderr}"
            call = PROGRAM.search(line)
            if call and (programs / call[1]).exists():  # Some need a library that may be missing.
                usage = run(f"{call[1]}{call[2]} --help").stdout
                for flag in re.findall(r"--[\w-]+", call[3]):
                    if not re.search(rf"{flag}(?![\w-])", usage):
                        yield f"{page}: {call[1]} has no flag {flag}"


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    folder = Path(sys.argv[1]).resolve().parent
    found = [problem for page in sys.argv[2:] for problem in problems(Path(page), folder)]
    sys.exit("\n".join(found) or None)
