"""What compare.py measures. Each section yields its rows by name. Times are in seconds."""

import argparse
import contextlib
import json
import os
import platform
import re
import statistics
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from importlib import metadata
from pathlib import Path

from workers import MALLOC_SETTINGS, Json, Worker, python_worker

Rows = Iterator[tuple[str, Json]]
INFERENCE_WORKLOADS = ["mlp", "cnn", "resnet8", "dscnn"]
WORKLOADS = ["spiral", *INFERENCE_WORKLOADS, "gpt"]
MODES = ["float", "w8a8", "w4a4-lsq"]
# `formulas` is torch.compile with the quantizers written in plain ops in place of PyTorch's own.
PYTORCH_ENGINES = ["eager", "compile", "formulas"]
ENGINES = [*PYTORCH_ENGINES, "jax", "brevitas"]
HELD_TO_AVX2 = {
    "STEPGRAD_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
HOPELESS = 1.5  # A way of running PyTorch that is this much slower than another is timed only once.


@dataclass
class Sides(contextlib.ExitStack):
    """Runs our program and the peers. Each peer has one process, until the section ends."""

    args: argparse.Namespace
    variables: dict[str, str] = field(default_factory=dict)
    workers: dict[tuple[str, int], Worker] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__init__()

    def ours(self, *arguments: object, threads: int = 0) -> Json:
        words = [self.args.bin / "stepgrad-bench", *arguments, "--json"]
        command = [*map(str, words), f"--threads={threads or self.args.threads}"]
        output = subprocess.check_output(command, env=dict(os.environ) | self.variables)
        answer: Json = json.loads(output)
        return answer

    def peer(self, engine: str, threads: int = 0) -> Worker:
        key = engine, threads or self.args.threads
        if key not in self.workers:
            worker = python_worker("peer.py", *key, variables=MALLOC_SETTINGS | self.variables)
            self.workers[key] = self.enter_context(worker)
        return self.workers[key]

    def our_step(self, workload: str, mode: str, *more: object, threads: int = 0) -> float:
        words = ["train", workload, "--mode", mode, "--seconds", self.args.seconds, *more]
        return float(self.ours(*words, threads=threads)["ms"]) / 1e3

    def our_inference(self, workload: str, batch: int, threads: int) -> float:
        words = ["infer", workload, "--batch", batch, "--seconds", self.args.seconds]
        return float(self.ours(*words, threads=threads)["us"]) / 1e6

    def peer_time(self, worker: Worker, **job: object) -> float:
        return float(worker.ask({"job": "time", "seconds": self.args.seconds} | job)["seconds"])

    def in_turn(self, timers: dict[str, Callable[[], float]]) -> Json:
        """The median of each over the rounds, so that a slow spell of the machine falls on all."""
        times = {name: [timer()] for name, timer in timers.items()}
        ways = {name: times[name][0] for name in PYTORCH_ENGINES if name in times}
        hopeless = {name for name, time in ways.items() if time > HOPELESS * min(ways.values())}
        for _ in range(self.args.rounds - 1):
            for name in (name for name in timers if name not in hopeless):
                times[name].append(timers[name]())
        return {name: statistics.median(values) for name, values in times.items()}


def machine(sides: Sides) -> Json:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    installed = {d.name.lower(): d.version for d in metadata.distributions()}
    peers = ("torch", "jax", "brevitas", "onnxruntime")
    return sides.ours("peak", "--seconds", sides.args.seconds) | {
        "processor": processor[1] if processor else platform.machine(),
        "threads": sides.args.threads,
        "versions": {name: installed[name] for name in peers if name in installed},
    }


def engines_for(wanted: list[str], workload: str, mode: str) -> list[str]:
    engines = [e for e in wanted if e != "jax" or workload in ("spiral", "mlp", "cnn")]
    if mode == "float":  # With no quantizers, `formulas` is `compile`, and Brevitas is `eager`.
        engines = [e.replace("formulas", "compile") for e in engines if e != "brevitas"]
    return list(dict.fromkeys(engines))


def steps(sides: Sides, modes: list[str], engines: list[str]) -> Rows:
    for workload in sides.args.workload:
        work = sides.peer("eager").ask({"job": "operations", "workload": workload})
        for mode in modes:
            timers = {"stepgrad": partial(sides.our_step, workload, mode)}
            for engine in engines_for(engines, workload, mode):
                worker = sides.peer(engine)
                timers[engine] = partial(sides.peer_time, worker, workload=workload, mode=mode)
            yield f"{workload} {mode}", {"seconds": sides.in_turn(dict(timers)), "work": work}


def train(sides: Sides) -> Rows:
    """a training step, beside PyTorch, JAX and Brevitas"""
    return steps(sides, sides.args.mode, sides.args.engine)


def avx2(sides: Sides) -> Rows:
    """QAT with both sides held to AVX2, if the processor has more"""
    if sides.ours("peak", "--seconds", 0)["isa"] == "avx512":
        sides.variables = HELD_TO_AVX2
        modes = [mode for mode in sides.args.mode if mode != "float"]
        yield from steps(sides, modes, [e for e in sides.args.engine if e in PYTORCH_ENGINES])


def infer(sides: Sides) -> Rows:
    """the integer model, beside PyTorch's and ONNX Runtime's"""
    for batch, threads in ((1, 1), (256, sides.args.threads)):
        for workload in (name for name in sides.args.workload if name in INFERENCE_WORKLOADS):
            work = sides.peer("eager").ask({"job": "operations", "workload": workload})
            timers = {"stepgrad": partial(sides.our_inference, workload, batch, threads)}
            for engine in ("pytorch", "onnxruntime"):
                worker = sides.peer(engine, threads)
                timers[engine] = partial(sides.peer_time, worker, workload=workload, batch=batch)
            row = {"seconds": sides.in_turn(dict(timers)), "threads": threads}
            yield f"{workload} {batch}", row | {"operations": work["forward"] * batch}


def memory(sides: Sides) -> Rows:
    """bytes kept for the backward pass, beside PyTorch's"""
    for workload in sides.args.workload:
        for mode in sides.args.mode:
            request = {"job": "kept memory", "workload": workload, "mode": mode}
            ours = sides.ours("memory", workload, "--mode", mode, "--steps", 2)["kept"]
            theirs = sides.peer("eager").ask(request)["kept"]
            yield f"{workload} {mode}", {"stepgrad": ours, "pytorch": theirs}


def steady(sides: Sides) -> Rows:
    """the peak memory of a process that trains resnet8 for --steps steps"""
    row = sides.ours("memory", "resnet8", "--mode", "w8a8", "--steps", sides.args.steps)
    # A new process, with the malloc settings that take the least memory and not the least time.
    with python_worker("peer.py", "eager", sides.args.threads, variables={}) as peer:
        request = {"job": "peak memory", "workload": "resnet8", "mode": "w8a8", "steps": 20}
        yield "resnet8", row | {"steps": sides.args.steps, "pytorch": peer.ask(request)["peak"]}


def at_once(*timers: Callable[[], float]) -> float:
    with ThreadPoolExecutor(len(timers)) as pool:
        return statistics.fmean(pool.map(lambda timer: timer(), timers))


def cores(sides: Sides) -> Rows:
    """w8a8 on one thread, on all, and in two processes that each ask for all"""
    for workload in sides.args.workload:
        step = partial(sides.our_step, workload, "w8a8")
        timers = {
            "one": partial(step, threads=1),
            "all": step,
            "shared": partial(at_once, step, step),
        }
        yield workload, sides.in_turn(dict(timers))


def tenfold(sides: Sides) -> Rows:
    """w8a8's time and memory at ten times the batch"""
    for workload in sides.args.workload:
        batch = sides.peer("eager").ask({"job": "operations", "workload": workload})["batch"]
        sizes = {"usual": ("--batch", batch), "tenfold": ("--batch", 10 * batch)}
        seconds = sides.in_turn(
            {name: partial(sides.our_step, workload, "w8a8", *flag) for name, flag in sizes.items()}
        )
        use = {n: sides.ours("memory", workload, "--steps", 2, *flag) for n, flag in sizes.items()}
        yield workload, {name: use[name] | {"seconds": seconds[name]} for name in sizes}


SECTIONS = {f.__name__: f for f in (train, infer, memory, steady, cores, avx2, tenfold)}
