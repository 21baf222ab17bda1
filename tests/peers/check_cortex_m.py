"""Checks exported C on an emulated Cortex-M3: its bits, what it links to, and its stated sizes.

usage: check_cortex_m.py BUILD_FOLDER
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

GCC = ["arm-none-eabi-gcc", "-mcpu=cortex-m3", "-mthumb", "-Os", "-std=c99", "-pedantic"]
GCC += ["-Wall", "-Wextra", "-Werror"]
QEMU = ["qemu-system-arm", "-M", "mps2-an385", "-nographic", "-semihosting", "-kernel"]
# This core has no floating-point unit, so any use of floats would show as a further symbol.
COMPILER_LIBRARY = {"memcpy", "memset", "__aeabi_ldivmod", "__aeabi_uldivmod"}
CALLED_BY_POINTER = re.compile(r"dot_|_window")
VECTORS = """
extern void _start(void);
__attribute__((section(".vectors"))) void (*const vectors[])(void) = {
    (void (*)(void))0x20400000, _start};
"""


def run(*command, folder=None):
    return subprocess.run(
        command,
        cwd=folder,
        check=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        timeout=600,
    ).stdout


def section_sizes(path):
    sizes = dict.fromkeys(["text", "rodata", "data", "bss"], 0)
    report = run("arm-none-eabi-size", "-A", path)
    for name, size in re.findall(r"^\.(text|rodata|data|bss)\S* +(\d+)", report, re.MULTILINE):
        sizes[name] += int(size)
    return sizes


def deepest_stack(call_graph):
    frames = dict(re.findall(r'title: "([^"]+)" label: "[^"]*\\n(\d+) bytes \(static', call_graph))
    assert frames and "dynamic" not in call_graph
    calls = re.findall(r'sourcename: "([^"]+)" targetname: "([^"]+)"', call_graph)
    calls += [("__indirect_call", name) for name in frames if CALLED_BY_POINTER.search(name)]

    def depth(name):
        below = [depth(callee) for caller, callee in calls if caller == name]
        return int(frames.get(name, 0)) + max(below, default=0)

    return max(map(depth, frames))


def check_model(header):
    name, folder = header.stem, header.parent
    macros = re.findall(r"#define \w+_([A-Z]+)_BYTES (\d+)", header.read_text())
    stated = {key: int(value) for key, value in macros}
    run(*GCC, "-fcallgraph-info=su", "-c", f"{name}.c", folder=folder)
    needed = set(run("arm-none-eabi-nm", "-u", "-j", header.with_suffix(".o")).split())
    assert needed <= COMPILER_LIBRARY, f"{name} needs {needed}"

    sizes = section_sizes(header.with_suffix(".o"))
    flash = sizes["text"] + sizes["rodata"]
    stack = deepest_stack(header.with_suffix(".ci").read_text())
    report = (
        f"{name}: flash {flash} (stated {stated['FLASH']}), of it code {sizes['text']}; "
        f"arena {sizes['bss']}, stack {stack}"
    )
    assert sizes["data"] == 0 and sizes["bss"] == stated["ARENA"], report
    assert sizes["rodata"] <= stated["CONSTANT"] and stack <= stated["STACK"], report
    assert flash <= stated["FLASH"] <= flash + 2048, report
    if "cnn" in name:
        print(report)
        run(*GCC, f"-D{name.upper()}_NO_STATIC_ARENA", "-c", f"{name}.c", "-obare", folder=folder)
        assert section_sizes(folder / "bare")["bss"] == 0


def main(build):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        run(Path(build, "bin", "peer-write_c"), folder)
        headers = sorted(folder.glob("*.h"))
        for header in headers:
            check_model(header)
        (folder / "vectors.c").write_text(VECTORS)
        link = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", "-lm", "-o", "image"]
        run(*GCC, "main.c", "vectors.c", *folder.glob("*.o"), *link, folder=folder)
        printed = run(*QEMU, folder / "image").splitlines()
        expected = (folder / "expected.txt").read_text().splitlines()
    assert expected
    for line, wanted in zip(printed, expected, strict=True):
        assert line == wanted, f"QEMU printed\n{line}\nbut the library gives\n{wanted}"
    print(f"{len(headers)} exported models give the library's bits on a Cortex-M3")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
