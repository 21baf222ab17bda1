"""Recipes: values for `weight_quantizer` and `activation_quantizer` in `prepare`.

A recipe is any function from a Target to a new Quantizer.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from .._C import quant_parts as native
from .._C.quant import Target, spec_for
from .observers import Observer
from .quantizers import FakeQuantize, Quantizer

__all__ = [
    "binary",
    "dorefa",
    "dynamic",
    "dynamic_per_row",
    "gaussian",
    "learned",
    "methods",
    "observed",
    "observed_by",
    "pact",
    "per_group",
    "power_of_two",
    "recommended",
    "stochastic",
    "ternary",
]

Recipe: TypeAlias = Callable[[Target], Quantizer]


def _make(name: str, *args: Any) -> Quantizer:
    """By name, so that a recipe can be pickled."""
    quantizer: Quantizer = getattr(native, name)(*args)
    return quantizer


def methods() -> dict[str, str]:
    """The names that `prepare` takes as `method`, each with a line about it."""
    return dict(native.methods())


def recommended(target: Target) -> Quantizer:
    """The best recipe found for each width. It is the default."""
    return _make("recipe", "recommended", target)


def observed(target: Target) -> Quantizer:
    """Weights follow their own extremes, and activations a moving average of theirs."""
    return _make("recipe", "observed", target)


def learned(target: Target) -> Quantizer:
    """The grid starts where the first batch has the least squared error, and is then learned."""
    return _make("recipe", "learned", target)


def dynamic(target: Target) -> Quantizer:
    """For activations: a grid for each tensor as it arrives."""
    return _make("recipe", "dynamic", target)


def dynamic_per_row(target: Target) -> Quantizer:
    """For activations: a grid for each row, such as each token."""
    return _make("recipe", "dynamic_per_row", target)


def pact(target: Target) -> Quantizer:
    """What comes from a ReLU is clipped at a learned level."""
    return _make("recipe", "pact", target)


def dorefa(target: Target) -> Quantizer:
    """Weights go through tanh, and what comes from a ReLU is clipped at 1."""
    return _make("recipe", "dorefa", target)


def gaussian(target: Target) -> Quantizer:
    """Weights get the best odd grid for a normal distribution."""
    return _make("recipe", "gaussian", target)


def power_of_two(target: Target) -> Quantizer:
    """Learned scales that are powers of two."""
    return _make("recipe", "power_of_two", target)


def stochastic(target: Target) -> Quantizer:
    """Training rounds up or down at random."""
    return _make("recipe", "stochastic", target)


def per_group(group_size: int) -> Recipe:
    """For weights: a scale for every `group_size` of them within an output channel."""
    return partial(_make, "per_group", group_size)


def binary(
    surrogate: str = "clipped", scaling: str = "per_channel", clip_weights: bool = True
) -> Recipe:
    """For tensors of 1 bit: the sign, times a scale for weights.

    `surrogate` is the slope that backward takes: "identity", "clipped", "triangle" or "tanh".
    `scaling` is "none", "per_tensor" or "per_channel".
    """
    return partial(_make, "sign_for", False, surrogate, scaling, clip_weights)


def ternary(
    surrogate: str = "clipped", scaling: str = "per_channel", clip_weights: bool = True
) -> Recipe:
    """For tensors of 2 bits: -1, 0 or 1, with the options of `binary`."""
    return partial(_make, "sign_for", True, surrogate, scaling, clip_weights)


def _observed_by(kind: type[Observer], options: dict[str, Any], target: Target) -> Quantizer:
    return FakeQuantize(kind(spec_for(target), **options))


def observed_by(kind: type[Observer], **options: Any) -> Recipe:
    """With an observer of your choice: `observed_by(PercentileObserver, percentile=99.9)`."""
    return partial(_observed_by, kind, options)
