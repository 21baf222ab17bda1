"""Times a training step from Python, beside the same step from C++ and in PyTorch."""

import argparse
import contextlib
import functools
import itertools
import json
import statistics
import subprocess
from collections.abc import Callable
from typing import Any

import stepgrad
from stepgrad import Tensor, nn, quant
from stepgrad.nn import functional as F
from workers import MALLOC_SETTINGS, Json, Worker, median_seconds, python_worker, serve

VOCABULARY, CONTEXT, WIDTH = 96, 64, 128


def perceptron(inputs: int, first: int, second: int, classes: int) -> nn.Module:
    hidden = [nn.Linear(inputs, first), nn.ReLU(), nn.Linear(first, second), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(second, classes))


def block(inputs: int, outputs: int, kernel: Any = 3, padding: Any = 1, **more: Any) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=padding, bias=False, **more)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


def average_and_score(classes: int) -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


def cnn() -> nn.Module:
    features = [block(1, 32), nn.MaxPool2d(2), block(32, 64), nn.MaxPool2d(2), nn.Flatten()]
    return nn.Sequential(*features, nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = block(inputs, outputs, stride=stride)
        self.conv = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.skip = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else None

    def forward(self, x: Tensor) -> Tensor:
        change = self.norm(self.conv(self.first(x)))
        return F.relu(change + (self.skip(x) if self.skip else x))


def resnet8() -> nn.Module:
    stages = [Residual(16, 16), Residual(16, 32), Residual(32, 64)]
    return nn.Sequential(block(3, 16), *stages, average_and_score(10))


def dscnn() -> nn.Module:
    model = nn.Sequential(block(1, 64, (10, 4), (5, 1), stride=2))
    for _ in range(4):
        model.extend([block(64, 64, groups=64), block(64, 64, 1, 0)])
    return model.append(average_and_score(12))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.attention = nn.MultiheadAttention(WIDTH, 4, batch_first=True)
        widen, narrow = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.feed_forward = nn.Sequential(nn.LayerNorm(WIDTH), widen, nn.GELU(), narrow)

    def forward(self, x: Any) -> Any:
        normal = self.norm(x)
        x = x + self.attention(normal, normal, normal, is_causal=True)[0]
        return x + self.feed_forward(x)


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        blocks = [Transformer() for _ in range(4)]
        self.body = nn.Sequential(*blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY))

    def forward(self, x: Tensor) -> Any:
        return self.body(self.tokens(x) + self.positions(stepgrad.arange(x.size(1))))


# The model, the shape of a batch, the classes, and the parameters that the zoo's model has.
WORKLOADS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...], int, int]] = {
    "spiral": (lambda: perceptron(2, 32, 32, 3), (32, 2), 3, 1_251),
    "mlp": (lambda: perceptron(784, 256, 128, 10), (128, 784), 10, 235_146),
    "cnn": (cnn, (64, 1, 28, 28), 10, 421_738),
    "resnet8": (resnet8, (32, 3, 32, 32), 10, 77_946),
    "dscnn": (dscnn, (64, 1, 49, 10), 12, 23_180),
    "gpt": (Gpt, (16, CONTEXT), VOCABULARY, 826_208),
}


@functools.lru_cache(maxsize=1)
def training_step(name: str, mode: str) -> Callable[[], None]:
    make_model, shape, classes, parameters = WORKLOADS[name]
    model = make_model()
    assert sum(parameter.numel() for parameter in model.parameters()) == parameters

    def random_batch() -> tuple[Tensor, Tensor]:
        if name == "gpt":
            return stepgrad.randint(classes, shape), stepgrad.randint(classes, shape).flatten()
        x = stepgrad.randn(shape)
        x = x.contiguous(stepgrad.channels_last) if x.dim() == 4 else x
        return x, stepgrad.randint(classes, shape[:1])

    batches = itertools.cycle([random_batch() for _ in range(16)])
    if mode != "float":
        bits, method = (8, "observed") if mode == "w8a8" else (4, "learned")
        tables = ["tokens", "positions"] if name == "gpt" else []
        overrides = [quant.Override(table, weight_bits=quant.unquantized) for table in tables]
        quant.prepare(model, next(batches)[0], bits, bits, method=method, overrides=overrides)
    optimizer = stepgrad.optim.Adam(model.parameters())

    def step() -> None:
        x, y = next(batches)
        optimizer.zero_grad()
        logits = model(x)
        F.cross_entropy(logits.flatten(0, 1) if name == "gpt" else logits, y).backward()
        optimizer.step()

    return step


def answer(request: Json) -> Json:
    step = training_step(request["workload"], request["mode"])
    return {"seconds": median_seconds(request["seconds"], step)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/stepgrad-bench")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--mode", choices=["float", "w8a8", "w4a4-lsq"], default="w8a8")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1, help="for each measurement")
    parser.add_argument("--rounds", type=int, default=3, help="it reports their median")
    parser.add_argument("--pytorch", action="store_true", help="time eager PyTorch as well")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        stepgrad.set_num_threads(args.threads)
        serve(answer)
        return

    def time_program(name: str) -> float:
        options = [
            f"--{option}={getattr(args, option)}" for option in ("mode", "threads", "seconds")
        ]
        output = subprocess.check_output([args.program, "train", name, "--json", *options])
        return float(json.loads(output)["ms"])

    def time_worker(worker: Worker, name: str) -> float:
        request = {"job": "time", "workload": name, "mode": args.mode, "seconds": args.seconds}
        return 1e3 * float(worker.ask(request)["seconds"])

    with contextlib.ExitStack() as stack:
        ours = python_worker("python_step.py", "--serve", "--threads", args.threads, variables={})
        timers: list[Callable[[str], float]] = [
            functools.partial(time_worker, stack.enter_context(ours)),
            time_program,
        ]
        if args.pytorch:
            peer = python_worker("peer.py", "eager", args.threads, variables=MALLOC_SETTINGS)
            timers.append(functools.partial(time_worker, stack.enter_context(peer)))
        print(
            "workload   Python ms    C++ ms  Python/C++" + "  PyTorch ms  speed-up" * args.pytorch
        )
        for name in args.workloads:
            rounds = [[timer(name) for timer in timers] for _ in range(args.rounds)]
            python, native, *peers = map(statistics.median, zip(*rounds, strict=True))
            beside = "".join(f" {other:11.3f} {other / python:9.1f}" for other in peers)
            print(f"{name:9} {python:10.3f} {native:9.3f} {python / native:11.2f}{beside}")


if __name__ == "__main__":
    main()
