"""The processes that are timed. Each reads a request as a line of JSON, and answers with one."""

import json
import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

Json = dict[str, Any]
HERE = Path(__file__).resolve().parent
# With glibc's defaults, every step returns its large blocks and takes page faults to get them back.
MALLOC_SETTINGS = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**32)}
LEAST_RUNS = 3
WARM_UP_SHARE = 0.2


class Worker:
    """It is stopped between requests: idle threads spin, and would slow whoever is timed next."""

    def __init__(self, command: Sequence[object], variables: dict[str, str] | None = None) -> None:
        self.command = [str(word) for word in command]
        self.process = subprocess.Popen(
            self.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=dict(os.environ) | (variables or {}),
        )
        self.receive()  # It says when it is ready.

    def send(self, request: Json) -> None:
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=self.process.stdin, flush=True)

    def receive(self) -> Json:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"{' '.join(self.command)} ended with status {self.process.wait()}")
        self.process.send_signal(signal.SIGSTOP)
        answer: Json = json.loads(line)
        return answer

    def ask(self, request: Json) -> Json:
        self.send(request)
        return self.receive()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()


def python_worker(script: str, *arguments: object, variables: dict[str, str]) -> Worker:
    # PyTorch calls its quantization and TorchScript deprecated.
    return Worker([sys.executable, "-W", "ignore", HERE / script, *arguments], variables)


def serve(answer: Callable[[Json], Json]) -> None:
    """The other end of a Worker. Whatever libraries print goes to the standard error."""
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    print("{}", file=channel, flush=True)
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), file=channel, flush=True)


def durations_of(seconds: float, call: Callable[[], object]) -> list[float]:
    durations: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(durations) < LEAST_RUNS:
        call()
        durations.append(time.perf_counter() - start)
    return durations


def median_seconds(seconds: float, call: Callable[[], object]) -> float:
    """Warms up, and then times single calls for about `seconds`, as measure.cpp does."""
    durations_of(WARM_UP_SHARE * seconds, call)
    return statistics.median(durations_of(seconds, call))
