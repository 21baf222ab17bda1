"""Puts the results of compare.py into docs/performance.md: its tables, and its chart."""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path

import matplotlib
from compare import RESULTS
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from tables import best_pytorch, markdown, ordered
from workers import HERE, Json

GENERATED = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
MARKS = {
    "PyTorch": ("o", "#d55e00"),
    "JAX": ("s", "#0072b2"),
    "Brevitas": ("^", "#009e73"),
    "ONNX Runtime": ("D", "#cc79a7"),
    "PyTorch, worst case": ("x", "#d55e00"),
}


def speed_ups(results: Json) -> Iterator[tuple[str, dict[str, float]]]:
    """Every ratio of the training, inference and sweep tables, won or lost."""

    def over(seconds: Json, peers: Json) -> dict[str, float]:
        return {name: time / seconds["stepgrad"] for name, time in peers.items() if time}

    for (workload, mode), row in ordered(results.get("train", {})):
        s = row["seconds"]
        peers = {"PyTorch": best_pytorch(s), "JAX": s.get("jax"), "Brevitas": s.get("brevitas")}
        yield f"train {workload}, {mode}", over(s, peers)
    for (workload, batch), row in ordered(results.get("infer", {})):
        s = row["seconds"]
        peers = {"PyTorch": s["pytorch"], "ONNX Runtime": s["onnxruntime"]}
        yield f"infer {workload}, batch {batch}", over(s, peers)
    for kind, row in results.get("sweep", {}).get("kinds", {}).items():
        if kind != "all":
            yield f"sweep, {kind}", {"PyTorch": row["mean"], "PyTorch, worst case": row["worst"]}


def draw_chart(results: Json, path: Path) -> None:
    rows = dict(speed_ups(results))
    # Text stays text, and the same results give the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure = Figure(figsize=(8, 1.2 + 0.21 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for peer, (marker, color) in MARKS.items():
        points = [(ratios[peer], y) for y, ratios in enumerate(rows.values()) if peer in ratios]
        if points:
            axes.scatter(*zip(*points, strict=True), 26, color, marker=marker, label=peer, zorder=3)
    axes.set_xscale("log")
    left = min(axes.get_xlim()[0], 0.5)
    axes.axvspan(left, 1, color="#f6e3e0")
    axes.set(xlim=(left, None), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel("The peer's time divided by ours. In the shaded part, stepgrad is slower.")
    axes.set_yticks(range(len(rows)), list(rows))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{ratio:g}x"))
    axes.grid(color="#dddddd", linewidth=0.6)
    figure.legend(loc="outside upper center", ncols=len(MARKS), frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--page", type=Path, default=HERE.parent / "docs/performance.md")
    args = parser.parse_args()
    if not args.results.is_file():
        parser.error(f"{args.results} does not exist; `make bench` writes it")
    results = json.loads(args.results.read_text())
    draw_chart(results, args.page.with_suffix(".svg"))
    text = args.page.read_text()
    args.page.write_text(
        GENERATED.sub(lambda m: f"{m[1]}\n{markdown(m[2], results)}\n\n{m[3]}", text)
    )


if __name__ == "__main__":
    main()
