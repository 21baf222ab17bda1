"""Learned widths, oscillation control and non-uniform formats: the quantizers and their recipes."""

from functools import partial
from typing import Any

from .._C import quant_parts as native
from .._C.core import Tensor
from .._C.quant import Format, Target
from .quantizers import LearnableFakeQuantize, Quantizer, _BuiltIn
from .recipes import Recipe

__all__ = [
    "DiffQFakeQuantize",
    "FormatFakeQuantize",
    "OscillationFakeQuantize",
    "diffq",
    "oscillation_control",
    "simulated",
]


class DiffQFakeQuantize(_BuiltIn):
    """Learns a weight's widths, by noise in place of rounding (Défossez et al. 2021).

    `size_penalty` is what `penalty` adds to the loss for each MiB. `group_size` weights share a
    width; with 0 all do, and it converts. `noise` is "gaussian" or "uniform". `speed` makes Adam
    move the widths that many times as fast.
    """

    logits: Tensor

    def __init__(
        self,
        target: Target,
        size_penalty: float = 0,
        group_size: int = 0,
        min_bits: int = 2,
        max_bits: int = 15,
        noise: str = "gaussian",
        speed: float = 1,
    ) -> None:
        self._start(
            native.diffq, target, size_penalty, group_size, min_bits, max_bits, noise, speed
        )

    def widths(self) -> Tensor:
        """One for each group, before rounding."""
        return native.widths(self)

    def size_in_bits(self) -> Tensor:
        """Of the weight, and differentiable in its widths."""
        return native.size_in_bits(self)


class OscillationFakeQuantize(LearnableFakeQuantize):
    """A learned grid that tracks how often each weight's code turns back (Nagel et al. 2022).

    `dampening` weighs the squared rounding error in `penalty`. With `freezing`, a weight whose
    frequency passes a threshold keeps one code. Both follow `set_progress`.
    """

    frequency: Tensor
    frozen: Tensor

    def __init__(
        self,
        target: Target,
        momentum: float = 0.01,
        dampening: float = 0,
        freezing: bool = False,
        first_threshold: float = 0.04,
        last_threshold: float = 0.01,
    ) -> None:
        thresholds = (first_threshold, last_threshold)
        self._start(native.oscillation, target, momentum, dampening, freezing, *thresholds)

    def oscillating_share(self, threshold: float = 0.005) -> float:
        """The share of the weights whose frequency is above the threshold."""
        return native.oscillating_share(self, threshold)

    def frozen_share(self) -> float:
        """The share of the weights that are frozen."""
        return native.frozen_share(self)


class FormatFakeQuantize(_BuiltIn):
    """Simulates a format in float32. With a `channel_axis` it is for a weight."""

    def __init__(self, format: Format, channel_axis: int | None = None) -> None:
        self._start(native.format_quantizer, format, channel_axis)


def diffq(**options: Any) -> Recipe:
    """For weights, with the options of DiffQFakeQuantize."""
    return partial(DiffQFakeQuantize, **options)


def oscillation_control(**options: Any) -> Recipe:
    """For weights, with the options of OscillationFakeQuantize."""
    return partial(OscillationFakeQuantize, **options)


def _in_format(format: Format, target: Target) -> Quantizer:
    return FormatFakeQuantize(format, target.channel_axis)


def simulated(format: Format) -> Recipe:
    """For weights or activations. The width is the format's, whatever the options say."""
    return partial(_in_format, format)
