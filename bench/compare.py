"""Times stepgrad and its peers in turn, and prints the medians and their ratios.

Run it with a Python that has the peers. `speed-up` is over the fastest of them.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from peer import INFERENCE_ENGINES, MODES, TRAINING_ENGINES

HERE = Path(__file__).resolve().parent
INFERENCE_WORKLOADS = ["mlp", "cnn", "resnet8", "dscnn"]
WORKLOADS = ["spiral", *INFERENCE_WORKLOADS, "gpt"]
THREADS_BY_BATCH = {1: 1, 256: 2}


@dataclass(frozen=True)
class Case:
    name: str
    arguments: list[str]  # The same for stepgrad-bench and peer.py.
    unit: str
    engines: list[str]


def training_cases(args: argparse.Namespace, workload: str) -> Iterator[Case]:
    for mode in args.mode:
        engines = ["eager"] if args.no_compile else args.engine
        if mode == "float":  # With no quantizers, `formulas` is `compile`.
            engines = list(dict.fromkeys(e.replace("formulas", "compile") for e in engines))
        arguments = ["train", workload, "--mode", mode, "--threads", str(args.threads)]
        yield Case(f"train {workload} {mode}", arguments, "ms", engines)


def inference_cases(args: argparse.Namespace, workload: str) -> Iterator[Case]:
    for batch in args.batch if workload in INFERENCE_WORKLOADS else []:
        threads = THREADS_BY_BATCH[batch]
        arguments = ["infer", workload, "--batch", str(batch), "--threads", str(threads)]
        yield Case(f"infer {workload} batch {batch}", arguments, "us", INFERENCE_ENGINES)


def measure(command: list[str], unit: str) -> float:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    return float(json.loads(result.stdout.splitlines()[-1])[unit])


def compare(case: Case, args: argparse.Namespace) -> str:
    job = [*case.arguments, "--seconds", str(args.seconds)]
    commands = {"stepgrad": [str(args.program), *job, "--json"]}
    for engine in case.engines:
        commands[engine] = [sys.executable, str(HERE / "peer.py"), *job, "--engine", engine]
    rounds = [
        {name: measure(command, case.unit) for name, command in commands.items()}
        for _ in range(args.rounds)
    ]
    peers = {name: statistics.median(times[name] for times in rounds) for name in commands}
    ours = peers.pop("stepgrad")
    speed_up = min(peers.values()) / ours
    if args.json:
        times = {"stepgrad": ours, "peers": peers, "speed_up": speed_up}
        return json.dumps({"case": case.name, "unit": case.unit} | times)
    details = ", ".join(f"{name} {time:.5g} ({time / ours:.2f}x)" for name, time in peers.items())
    return f"{case.name:24} {ours:9.5g} {case.unit} {speed_up:8.2f}x   {details}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, choices in {
        "--kind": ["train", "infer"],
        "--workload": WORKLOADS,
        "--mode": MODES,
        "--engine": TRAINING_ENGINES,
    }.items():
        parser.add_argument(name, nargs="+", choices=choices, default=choices)
    batches = list(THREADS_BY_BATCH)
    parser.add_argument("--batch", nargs="+", type=int, choices=batches, default=batches)
    parser.add_argument("--no-compile", action="store_true", help="train in eager PyTorch only")
    parser.add_argument("--threads", type=int, default=2, help="for training")
    parser.add_argument("--seconds", type=float, default=2, help="of each measurement")
    parser.add_argument("--rounds", type=int, default=3, help="measurements of each side")
    parser.add_argument("--program", type=Path, default=HERE.parent / "build/bin/stepgrad-bench")
    parser.add_argument("--json", action="store_true", help="print one object a line")
    args = parser.parse_args()
    if not args.program.is_file():
        parser.error(f"{args.program} does not exist; `make bench` builds it")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    return args


def main() -> None:
    args = parse_arguments()
    cases = {"train": training_cases, "infer": inference_cases}
    if not args.json:
        print(f"{'':24} {'stepgrad':>12} {'speed-up':>9}   peers, in the same unit", flush=True)
    for kind in args.kind:
        for workload in args.workload:
            for case in cases[kind](args, workload):
                print(compare(case, args), flush=True)


if __name__ == "__main__":
    main()
