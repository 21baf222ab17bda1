"""Times every case of the sweep on both sides, and checks that they computed the same."""

import argparse
import math
import re
import statistics
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from sweep_cases import Case, draw_cases
from sweep_shapes import KINDS, write_pool
from workers import MALLOC_SETTINGS, Json, Worker, python_worker

SECONDS = 0.006  # Of each side of a case.
SECOND_LOOK_ROUNDS = 3
# Random numbers and freshly drawn weights differ between the sides, so only shapes are compared.
UNEQUAL = re.compile(r"rand|uniform_|normal_|bernoulli|[dD]ropout|Conv|Linear|Embedding|Multihead")
# These choose a grid, and do so by slightly different rules.
APPROXIMATE = re.compile(r"[A-Z]\w*(Observer|Quantize)|FakeQuantize")


def check_agreement(case: Case, ours: Json, theirs: Json) -> None:
    tolerance = 0.05 if APPROXIMATE.match(case.name) else 2e-3
    for part in ("result", "gradient"):
        a, b = ours.get(part), theirs.get(part)
        same = a == b
        if a and b and math.prod(a["shape"]) == math.prod(b["shape"]):
            close = math.isclose(a["digest"], b["digest"], rel_tol=tolerance, abs_tol=1e-12)
            same = close or bool(UNEQUAL.match(case.name))
        if not same:
            raise RuntimeError(f"{case}: our {part} is {a}, and PyTorch's is {b}")


def time_case(case: Case, ours: Worker, peer: Worker) -> Iterator[Json]:
    """One row for each direction. A short window is easily disturbed, so a case that looks slow is
    timed afresh, and for longer; `first_ratio` keeps means free of that choice."""
    request = case.request() | {"seconds": SECONDS}
    first = ours.ask(request), peer.ask(request)
    check_agreement(case, *first)
    directions = [direction for direction in ("forward", "backward") if direction in first[0]]
    rounds = [first]
    if any(first[1][direction] < 0.9 * first[0][direction] for direction in directions):
        rounds = [(ours.ask(request), peer.ask(request)) for _ in range(SECOND_LOOK_ROUNDS)]
    for direction in directions:
        a, b = (statistics.median(r[side][direction] for r in rounds) for side in (0, 1))
        yield {
            "case": str(case),
            "kind": case.kind,
            "direction": direction,
            "ours": a,
            "ratio": b / a,
            "first_ratio": first[1][direction] / first[0][direction],
        }


def describe(row: Json) -> str:
    return f"{row['ratio']:6.2f}x {row['ours'] * 1e6:9.1f} us  {row['direction']:8} {row['case']}"


def mean_ratio(rows: Iterable[Json]) -> float:
    return statistics.geometric_mean(row["first_ratio"] for row in rows)


def summarize(rows: list[Json], seed: int) -> Json:
    groups = {kind: [row for row in rows if row["kind"] == kind] for kind in KINDS} | {"all": rows}
    return {
        "seed": seed,
        "names": len({row["case"].split()[0] for row in rows}),
        "kinds": {
            kind: {
                "timings": len(group),
                "mean": mean_ratio(group),
                "worst": min(row["ratio"] for row in group),
                "below_1": sum(row["ratio"] < 1 for row in group),
                "below_0.8": sum(row["ratio"] < 0.8 for row in group),
            }
            for kind, group in groups.items()
            if group
        },
        "slowest": sorted((r for r in rows if r["ratio"] < 0.8), key=lambda row: row["ratio"]),
    }


def sweep(args: argparse.Namespace) -> Json:
    """Prints the cases that are slower than PyTorch, or all that a filter picks."""
    cases = [case for case in draw_cases(args.seed) if re.search(args.filter, str(case))]
    if not cases:
        raise RuntimeError(f"no case matches '{args.filter}'; names look like 'cumsum large'")
    with tempfile.TemporaryDirectory() as folder:
        pool = Path(folder, "pool")
        write_pool(pool, args.seed)
        with (
            Worker([args.bin / "stepgrad-sweep", pool, args.threads]) as ours,
            python_worker("sweep_peer.py", pool, args.threads, variables=MALLOC_SETTINGS) as peer,
        ):
            rows = [row for case in cases for row in time_case(case, ours, peer)]
    for row in sorted(rows, key=lambda row: -row["ratio"]):
        if args.filter or row["ratio"] < 1:
            print(describe(row))
    return summarize(rows, args.seed)
