"""Times one of stepgrad's peers on one workload, as stepgrad-bench times stepgrad."""

import argparse
import json
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable

MODES = ["float", "w8a8", "w4a4-lsq"]
# `formulas` is torch.compile with the quantizers written in plain ops in place of PyTorch's own.
TRAINING_ENGINES = ["eager", "compile", "formulas"]
INFERENCE_ENGINES = ["pytorch", "onnxruntime"]
# With glibc's defaults, every step returns its large blocks and takes page faults to get them back.
MALLOC_SETTINGS = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**32)}
LEAST_RUNS = 3
WARM_UP_SHARE = 0.2


def durations_of(seconds: float, call: Callable[[], object]) -> list[float]:
    durations: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(durations) < LEAST_RUNS:
        call()
        durations.append(time.perf_counter() - start)
    return durations


def parse_arguments() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("workload")
    common.add_argument("--threads", type=int, default=2)
    common.add_argument("--seconds", type=float, default=2, help="how long to measure")
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = parser.add_subparsers(dest="kind", required=True)
    train = kinds.add_parser("train", parents=[common], help="one training step in PyTorch")
    train.add_argument("--mode", choices=MODES, default="w8a8")
    train.add_argument("--engine", choices=TRAINING_ENGINES, default="eager")
    infer = kinds.add_parser("infer", parents=[common], help="int8 inference, float to float")
    infer.add_argument("--batch", type=int, default=1)
    infer.add_argument("--engine", choices=INFERENCE_ENGINES, default="onnxruntime")
    return parser.parse_args()


def make_call(args: argparse.Namespace) -> Callable[[], object]:
    # Imported late, so that --help, compare.py and the restart in main do not wait for PyTorch.
    import peer_engines
    import torch
    from peer_models import WORKLOADS
    from peer_quantizers import Recipe

    if args.workload not in WORKLOADS:
        sys.exit(f"got the workload '{args.workload}', expected one of {' '.join(WORKLOADS)}")
    workload = WORKLOADS[args.workload]
    torch.set_flush_denormal(True)  # Before any thread starts, so that all inherit it.
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    if args.kind == "train":
        recipe = Recipe(args.mode, formulas=args.engine == "formulas")
        return peer_engines.training_step(workload, recipe, compiled=args.engine != "eager")
    if args.engine == "pytorch":
        return peer_engines.pytorch_int8(workload, args.batch)
    return peer_engines.onnxruntime_int8(workload, args.batch, args.threads)


def main() -> None:
    args = parse_arguments()
    if not MALLOC_SETTINGS.keys() <= os.environ.keys():
        os.execve(sys.executable, sys.orig_argv, MALLOC_SETTINGS | dict(os.environ))
    warnings.simplefilter("ignore")  # PyTorch calls its quantization and TorchScript deprecated.
    call = make_call(args)
    durations_of(0, call)  # The first calls compile.
    durations_of(WARM_UP_SHARE * args.seconds, call)
    durations = durations_of(args.seconds, call)
    unit, per_second = ("ms", 1e3) if args.kind == "train" else ("us", 1e6)
    median = statistics.median(durations) * per_second
    print(json.dumps(vars(args) | {unit: median, "runs": len(durations)}))


if __name__ == "__main__":
    main()
