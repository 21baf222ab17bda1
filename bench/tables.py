"""Turns the results of compare.py into Markdown tables."""

import math
from collections.abc import Callable, Iterator

from sections import MODES, PYTORCH_ENGINES, WORKLOADS
from workers import Json

Table = Iterator[list[str]]
PEER_NAMES = {
    "torch": "PyTorch",
    "jax": "JAX",
    "brevitas": "Brevitas",
    "onnxruntime": "ONNX Runtime",
}


def number(value: float, digits: int = 3) -> str:
    decimals = digits - 1 - math.floor(math.log10(value)) if value > 0 else 0
    return f"{value:,.{max(decimals, 0)}f}"


def times(ratio: float) -> str:
    return number(ratio, 3 if 0.9 < ratio < 2 else 2) + "x"


def ordered(rows: Json) -> Iterator[tuple[list[str], Json]]:
    """With the words of each row's name."""
    order = [*WORKLOADS, *MODES, "1", "256"]
    for words in sorted(map(str.split, rows), key=lambda words: [order.index(w) for w in words]):
        yield words, rows[" ".join(words)]


def best_pytorch(seconds: Json) -> float | None:
    return min((seconds[engine] for engine in PYTORCH_ENGINES if engine in seconds), default=None)


def beside(time: float | None, ours: float, per_second: float = 1e3) -> str:
    return f"{number(time * per_second)} ({times(time / ours)})" if time else ""


def machine(results: Json) -> Table:
    found = results["machine"]
    yield ["Processor", "Threads", "Kernels", "float32 peak", "int8 peak", "Compiler", "Peers"]
    peaks = [f"{found[k] / 1e9:.0f} GOP/s" if k in found else "" for k in ("float32", "int8")]
    peers = ", ".join(
        f"{PEER_NAMES[name]} {version}" for name, version in found["versions"].items()
    )
    yield [
        found["processor"],
        str(found["threads"]),
        found["isa"],
        *peaks,
        found["compiler"],
        peers,
    ]


def share_of_peak(found: Json, work: Json, mode: str, seconds: float) -> str:
    if "float32" not in found:
        return ""
    forward = work["forward"] / found["float32" if mode == "float" else "int8"]
    return f"{work['batch'] * (forward + work['backward'] / found['float32']) / seconds:.0%}"


def train(results: Json) -> Table:
    peers = ["PyTorch eager", "`torch.compile`", "JAX", "Brevitas"]
    yield ["", "Mode", "Ours, ms", "Over PyTorch", *peers, "Share of peak"]
    for (workload, mode), row in ordered(results["train"]):
        seconds = row["seconds"]
        ours, best = seconds["stepgrad"], best_pytorch(seconds)
        compiled = best_pytorch({name: time for name, time in seconds.items() if name != "eager"})
        theirs = [seconds.get("eager"), compiled, seconds.get("jax"), seconds.get("brevitas")]
        yield [
            *(f"`{workload}`", f"`{mode}`", number(ours * 1e3)),
            f"**{times(best / ours)}**" if best else "",
            *(beside(time, ours) for time in theirs),
            share_of_peak(results["machine"], row["work"], mode, ours),
        ]


def avx2(results: Json) -> Table:
    yield ["", "Mode", "Ours, ms", "PyTorch"]
    for (workload, mode), row in ordered(results["avx2"]):
        ours, best = row["seconds"]["stepgrad"], best_pytorch(row["seconds"])
        yield [f"`{workload}`", f"`{mode}`", number(ours * 1e3), beside(best, ours)]


def infer(results: Json) -> Table:
    found = results["machine"]
    yield ["", "Batch", "Threads", "Ours, µs", "PyTorch", "ONNX Runtime", "Share of peak"]
    for (workload, batch), row in ordered(results["infer"]):
        ours = row["seconds"]["stepgrad"]
        peak = found.get("int8", 0) * row["threads"] / found["threads"]
        yield [
            *(f"`{workload}`", batch, str(row["threads"]), number(ours * 1e6)),
            *(beside(row["seconds"][peer], ours, 1e6) for peer in ("pytorch", "onnxruntime")),
            f"{row['operations'] / peak / ours:.0%}" if peak else "",
        ]


def memory(results: Json) -> Table:
    yield ["MB, ours / PyTorch's", *(f"`{mode}`" for mode in MODES)]
    for workload in WORKLOADS:
        cells = []
        for mode in MODES:
            row = results["memory"].get(f"{workload} {mode}", {})
            sizes = " / ".join(number(size / 1e6) for size in row.values())
            cells.append(f"{sizes} ({row['stepgrad'] / row['pytorch']:.0%})" if row else "")
        if any(cells):
            yield [f"`{workload}`", *cells]


def steady(results: Json) -> Table:
    for (workload,), row in ordered(results["steady"]):
        after = [f"After {steps:,} steps" for steps in (row["steps"] // 100 + 1, row["steps"])]
        yield ["Peak of the process, MB", *after, "PyTorch"]
        yield [f"`{workload}`", *(number(row[k] / 1e6) for k in ("early_peak", "peak", "pytorch"))]


def cores(results: Json) -> Table:
    yield ["", "One thread, ms", "All threads", "Gain", "Each of two processes", "Slowdown"]
    for (workload,), row in ordered(results["cores"]):
        one, every, shared = (row[name] * 1e3 for name in ("one", "all", "shared"))
        gain, slowdown = times(one / every), times(shared / every)
        yield [f"`{workload}`", number(one), number(every), gain, number(shared), slowdown]


def tenfold(results: Json) -> Table:
    yield ["", "Time", "Kept for backward", "Peak of the process"]
    for (workload,), row in ordered(results["tenfold"]):
        growth = (row["tenfold"][key] / row["usual"][key] for key in ("seconds", "kept", "peak"))
        yield [f"`{workload}`", *map(times, growth)]


def sweep(results: Json) -> Table:
    found = results["sweep"]
    title = f"{found['names']} calls, seed {found['seed']}"
    yield [title, "Timings", "Geometric mean", "Worst", "Below 1x", "Below 0.8x"]
    for kind, row in found["kinds"].items():
        counts = (str(row[key]) for key in ("below_1", "below_0.8"))
        yield [kind, str(row["timings"]), times(row["mean"]), times(row["worst"]), *counts]


def slowest(results: Json) -> Table:
    """Each call that has a case below 0.8x, with its worst."""
    calls: dict[str, list[Json]] = {}
    for row in results["sweep"]["slowest"]:
        calls.setdefault(row["case"].split()[0], []).append(row)
    yield ["Call", "Timings below 0.8x", "Worst", "Which"]
    for name, (worst, *others) in calls.items():
        which = f"{worst['direction']}, {worst['kind']}"
        yield [f"`{name}`", str(1 + len(others)), times(worst["ratio"]), which]


TABLES: dict[str, Callable[[Json], Table]] = {
    f.__name__: f
    for f in (machine, train, infer, memory, steady, cores, avx2, tenfold, sweep, slowest)
}


def markdown(name: str, results: Json) -> str:
    if name == "avx2" and results["machine"]["isa"] != "avx512":
        return "This processor has nothing beyond AVX2, so the training table is that comparison."
    if not results.get("sweep" if name == "slowest" else name):
        return "Not measured."
    heading, *rows = (f"| {' | '.join(cells)} |" for cells in TABLES[name](results))
    return "\n".join([heading, "|---" * (heading.count("|") - 1) + "|", *rows]) if rows else "None."
