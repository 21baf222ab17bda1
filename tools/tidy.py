"""Runs clang-tidy on C++ sources, a folder at a time.

Nearly all of clang-tidy's time goes to the standard headers, once for each translation unit. So
the sources of a folder are joined into one, and split again only where their private names clash.
"""

import argparse
import platform
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
X86_KERNEL_FLAGS = ["-mavx2", "-mfma", "-DSTEPGRAD_ISA_AVX2"]


def is_kernel(source: Path) -> bool:
    return source.name.endswith(".simd.cpp")


def run_tidy(sources: list[Path], build: Path) -> subprocess.CompletedProcess[str]:
    flags = [
        "-std=c++20",
        '-DSTEPGRAD_VERSION=""',
        f"-I{build}/include",
        f"-I{ROOT}/examples",
        f"-I{ROOT}/tests",
    ]
    if is_kernel(sources[0]) and platform.machine() == "x86_64":
        flags += X86_KERNEL_FLAGS
    if sources[0].resolve().is_relative_to(ROOT / "python"):
        flags += (build / "python" / "flags.txt").read_text().splitlines()
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        programs = [source for source in sources if "\nint main(" in source.read_text()]
        for number, source in enumerate(sources):
            if source in programs[1:]:  # A unit has room for one main.
                joined.write(f"#undef main\n#define main main_{number}\n")
            joined.write(f'#include "{source.resolve()}"\n')
        joined.flush()
        command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy"]
        return subprocess.run([*command, joined.name, "--", *flags], capture_output=True, text=True)


def check(sources: list[Path], build: Path) -> bool:
    result = run_tidy(sources, build)
    if len(sources) > 1 and "[clang-diagnostic-error]" in result.stdout:
        half = len(sources) // 2
        results = [check(part, build) for part in (sources[:half], sources[half:])]
        return all(results)
    report = "" if result.returncode == 0 else result.stdout + result.stderr
    print(f"clang-tidy {sources[0].parent}: {len(sources)} files\n{report}", end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a configured build")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("sources", type=Path, nargs="+")
    args = parser.parse_args()

    groups: dict[tuple[Path, bool], list[Path]] = defaultdict(list)
    for source in sorted(args.sources):
        groups[source.parent, is_kernel(source)].append(source)
    largest_first = sorted(groups.values(), key=len, reverse=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(lambda group: check(group, args.build.resolve()), largest_first))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
