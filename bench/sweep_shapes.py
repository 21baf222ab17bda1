"""Draws the shapes and layouts of the sweep's tensors."""

import math
import random
from dataclasses import dataclass
from pathlib import Path

KINDS = ["small", "large", "odd", "strided", "broadcast"]
ELEMENTS = {"small": 2**9, "large": 2**20, "odd": 2**17, "strided": 2**18, "broadcast": 2**18}
POOL_SIZE = 2**23
Shape = list[int]


def write_pool(path: Path, seed: int) -> None:
    """Random words, from which both sides make the same values."""
    path.write_bytes(random.Random(seed).randbytes(4 * POOL_SIZE))


@dataclass(frozen=True)
class Input:
    """`values.reshape(stored)[..., :stop:step].permute(axes)`, uniform from `low` to `high`."""

    stored: Shape
    stop: int
    step: int
    axes: Shape
    low: float
    high: float
    values: str  # "real", "index", "mask" or "sign".
    grad: bool

    def __str__(self) -> str:
        dense = [*self.stored[:-1], self.stop // self.step]
        order = "" if self.axes == sorted(self.axes) else "@" + "".join(map(str, self.axes))
        gaps = "" if dense == self.stored else "::2" if self.step > 1 else ":-3"
        return "x".join(str(dense[axis]) for axis in self.axes) + order + gaps


class Draw(random.Random):
    """The choices of one case. They depend on the seed, its name and its kind, and nothing else."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.kind = seed.rsplit(maxsplit=1)[-1]

    def channels(self) -> int:
        return self.choice(
            {"small": [4, 8, 16], "odd": [3, 17, 100, 1000]}.get(self.kind, [32, 64])
        )

    def shape(self, rank: int = 0, share: float = 1) -> Shape:
        """[batch, channels, ...]. Costly ops take only a `share` of the usual elements."""
        rank = rank or self.choice([2, 3, 4])
        count = (
            ELEMENTS[self.kind] * self.uniform(0.6, 1.4) * (1 if self.kind == "small" else share)
        )
        batch = self.choice({"small": [2, 4], "odd": [1, 7]}.get(self.kind, [8, 16]))
        channels = self.channels()
        if rank == 2 and self.kind == "odd":
            return [batch, channels]
        if rank == 2:
            channels *= 1 if self.kind == "small" else 8
            return [max(2, round(count / channels)), channels]
        side = max(3, round((count / batch / channels) ** (1 / (rank - 2))))
        return [batch, channels] + [side | 1 if self.kind == "odd" else side] * (rank - 2)

    def axis(self, shape: Shape) -> int:
        return self.choice([axis for axis, size in enumerate(shape) if size > 1])

    def partner(self, shape: Shape) -> Shape:
        """The shape of a second operand."""
        if self.kind != "broadcast":
            return shape
        kept = self.sample(range(len(shape)), self.randint(1, len(shape) - 1))
        return [size if axis in kept else 1 for axis, size in enumerate(shape)]

    def tensor(
        self,
        shape: Shape,
        span: tuple[float, float] = (-2, 2),
        values: str = "real",
        grad: bool = True,
        layout: str = "",
    ) -> Input:
        layout = layout or "contiguous"
        if self.kind == "strided" and layout != "plain":
            layout = self.choice(["channels_last", "transposed", "every other", "narrowed"])
        order = list(range(len(shape)))
        if layout == "channels_last" and len(shape) > 2:
            order.append(order.pop(1))
        elif layout in ("channels_last", "transposed"):
            order[-2:] = order[:-3:-1]
        stored = [shape[axis] for axis in order]
        step = 2 if layout == "every other" else 1
        stop = stored[-1] * step
        stored[-1] = stop + (3 if layout == "narrowed" else 0)
        assert math.prod(stored) <= POOL_SIZE * 0.9, shape
        axes = [order.index(axis) for axis in range(len(shape))]
        return Input(stored, stop, step, axes, *span, values, grad and values == "real")

    def image(self, shape: Shape) -> Input:
        """Large ones are channels-last, as inside a model on either side."""
        return self.tensor(shape, layout="channels_last" if self.kind == "large" else "")

    def weight(self, *shape: int, span: tuple[float, float] = (-1, 1), grad: bool = True) -> Input:
        return self.tensor(list(shape), span, grad=grad, layout="plain")

    def indices(self, shape: Shape, limit: int) -> Input:
        return self.tensor(shape, (0, limit - 0.01), "index", layout="plain")
