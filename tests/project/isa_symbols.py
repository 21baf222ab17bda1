"""Checks that code compiled for one instruction set cannot end up running in place of another's.

The linker keeps any one copy of an inline function, and static initializers run on every machine.
"""

import argparse
import subprocess
import sys
from collections import defaultdict

# Data that is the same for every instruction set: exception handling's, and the sanitizers'.
HARMLESS = ("DW.ref.", "__odr_asan", "typeinfo ")


def defined_symbols(nm, path):
    """Pairs of nm's type letter and the name."""
    listing = subprocess.check_output([nm, "--defined-only", "--demangle", path], text=True)
    return [line.split(maxsplit=2)[1:] for line in listing.splitlines()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nm", default="nm")
    parser.add_argument("--objects", nargs="+", action="append", help="a name, then its objects")
    args = parser.parse_args()

    problems = []
    definers = defaultdict(dict)
    for group, *paths in args.objects:
        assert paths, f"{group} has no objects"
        for path in paths:
            for kind, name in defined_symbols(args.nm, path):
                if (kind.isupper() or kind == "u") and not name.startswith(HARMLESS):
                    definers[name][group] = path
                if name.startswith("_GLOBAL__sub_I") and group not in ("library", "baseline"):
                    problems.append(f"{path} runs {group} code at start-up")
    for name, paths in definers.items():
        if len(paths) > 1:
            problems.append("\n  ".join([f"{name} is defined by", *paths.values()]))
    if problems:
        sys.exit("\n".join([*problems, "See core/simd/simd.hpp for what a kernel may call."]))
    print(f"None of {len(definers)} symbols is shared between instruction sets")


if __name__ == "__main__":
    main()
