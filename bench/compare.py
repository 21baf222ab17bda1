"""Measures stepgrad and its peers in turn, prints tables, and merges the results into a file.

Run it with a Python that has the peers. With no section named, it runs them all.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from sections import ENGINES, MODES, SECTIONS, WORKLOADS, Sides, machine
from sweep_run import sweep
from tables import markdown
from workers import HERE, Json

RESULTS = HERE / "results.json"


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"got {text}, expected 1 or more")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    sections = parser.add_argument_group("sections")
    helps = {name: section.__doc__ for name, section in SECTIONS.items()}
    for name, text in (helps | {"sweep": "every op and layer, beside PyTorch"}).items():
        sections.add_argument(f"--{name}", action="store_true", help=text)
    for name, choices in {"--workload": WORKLOADS, "--mode": MODES, "--engine": ENGINES}.items():
        parser.add_argument(name, nargs="+", choices=choices, default=choices)
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each measurement")
    parser.add_argument("--rounds", type=positive, default=3, help="measurements of each side")
    parser.add_argument("--steps", type=positive, default=10_000, help="for --steady")
    parser.add_argument("--seed", type=int, default=3, help="of the sweep's shapes")
    parser.add_argument("--filter", default="", help="a pattern for part of the sweep; not saved")
    parser.add_argument("--bin", type=Path, default=HERE.parent / "build/bin", help="our programs")
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    args.sections = [name for name in [*SECTIONS, "sweep"] if getattr(args, name)]
    args.sections = args.sections or (["sweep"] if args.filter else [*SECTIONS, "sweep"])
    for program in ["stepgrad-bench", *["stepgrad-sweep"] * ("sweep" in args.sections)]:
        if not (args.bin / program).is_file():
            parser.error(f"{args.bin / program} does not exist; `make bench` builds it")
    return args


def earlier_results(path: Path, found: Json) -> Json:
    """Figures from two machines must not end up in one table."""
    results: Json = json.loads(path.read_text()) if path.exists() else {"machine": found}
    if all(results["machine"][key] == found[key] for key in ("processor", "isa", "threads")):
        return results
    print(f"{path} is from another machine, and will be replaced", file=sys.stderr)
    return {}


def save(path: Path, results: Json) -> None:
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.4g}"))
    path.write_text(json.dumps(rounded, indent=1) + "\n")


def main() -> None:
    args = parse_arguments()
    fresh: Json = {"machine": machine(Sides(args))}
    results = earlier_results(args.results, fresh["machine"])
    # Only these two report a share of the peak, and they need a quiet machine as it does.
    if not results or {"train", "infer"} & set(args.sections):
        results |= fresh
    print(markdown("machine", fresh), flush=True)
    for name in args.sections:
        print(f"\n{name}", flush=True)
        if name == "sweep":
            fresh[name] = sweep(args)
            if not args.filter:
                save(args.results, results := results | {name: fresh[name]})
        else:
            with Sides(args) as sides:
                for key, row in SECTIONS[name](sides):
                    print(f"  measured {key}", file=sys.stderr)
                    fresh.setdefault(name, {})[key] = results.setdefault(name, {})[key] = row
                    save(args.results, results)
        print(markdown(name, fresh), flush=True)


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare.py: {error}")
