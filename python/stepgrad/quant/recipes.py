"""Recipes: values for `weight_quantizer` and `activation_quantizer` in `prepare`.

A recipe is any function from a Target to a new Quantizer. Those without options, such as
`learned`, come straight from the extension.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from .._C import quant_parts as native
from .._C.quant import Target, spec_for
from .observers import Observer
from .quantizers import FakeQuantize, Quantizer

__all__ = ["binary", "methods", "observed_by", "per_group", "ternary"]

Recipe: TypeAlias = Callable[[Target], Quantizer]


def methods() -> dict[str, str]:
    """The names that `prepare` takes as `method`, each with a line about it."""
    return dict(native.methods())


def per_group(group_size: int) -> Recipe:
    """For weights: a scale for every `group_size` of them within an output channel."""
    return partial(native.per_group, group_size)


def binary(
    surrogate: str = "clipped", scaling: str = "per_channel", clip_weights: bool = True
) -> Recipe:
    """For tensors of 1 bit: the sign, times a scale for weights.

    `surrogate` is the slope that backward takes: "identity", "clipped", "triangle" or "tanh".
    `scaling` is "none", "per_tensor" or "per_channel".
    """
    return partial(native.sign_for, False, surrogate, scaling, clip_weights)


def ternary(
    surrogate: str = "clipped", scaling: str = "per_channel", clip_weights: bool = True
) -> Recipe:
    """For tensors of 2 bits: -1, 0 or 1, with the options of `binary`."""
    return partial(native.sign_for, True, surrogate, scaling, clip_weights)


def _observed_by(kind: type[Observer], options: dict[str, Any], target: Target) -> Quantizer:
    return FakeQuantize(kind(spec_for(target), **options))


def observed_by(kind: type[Observer], **options: Any) -> Recipe:
    """With an observer of your choice: `observed_by(PercentileObserver, percentile=99.9)`."""
    return partial(_observed_by, kind, options)
