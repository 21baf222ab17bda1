"""Layers without state."""

import functools
from typing import Any

from .._C import nn as native
from .._C.core import Tensor
from .module import Module

__all__ = [
    "Dropout",
    "Flatten",
    "GELU",
    "Hardtanh",
    "Identity",
    "LeakyReLU",
    "LogSoftmax",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Tanh",
]


class _MaybeInPlace(Module):
    """With `inplace`, its input takes the result, as in PyTorch. That saves no memory here."""

    inplace = False

    def _writes(self) -> bool:
        return self.inplace

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._writes() and len(args) == 1 and isinstance(args[0], Tensor):
            return native.call_in_place(functools.partial(super().__call__, **kwargs), args[0])
        return super().__call__(*args, **kwargs)


class ReLU(_MaybeInPlace):
    """Each element, or 0 if it is negative."""

    def __init__(self, inplace: bool = False) -> None:
        self._start(native.relu)
        self.inplace = inplace


class ReLU6(_MaybeInPlace):
    """Each element, moved into [0, 6]."""

    def __init__(self, inplace: bool = False) -> None:
        self._start(native.relu6)
        self.inplace = inplace


class LeakyReLU(_MaybeInPlace):
    """Each element, times a slope if it is negative."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self._start(native.leaky_relu, negative_slope)
        self.inplace = inplace


class Hardtanh(_MaybeInPlace):
    """Each element, moved within bounds."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        self._start(native.hardtanh, min_val, max_val)
        self.inplace = inplace


class GELU(Module):
    """The input times its normal probability."""

    def __init__(self, approximate: str = "none") -> None:
        self._start(native.gelu, approximate)


class SiLU(_MaybeInPlace):
    """input * sigmoid(input)."""

    def __init__(self, inplace: bool = False) -> None:
        self._start(native.silu)
        self.inplace = inplace


class Sigmoid(Module):
    """1 / (1 + exp(-input))."""

    def __init__(self) -> None:
        self._start(native.sigmoid)


class Tanh(Module):
    """The hyperbolic tangent of each element."""

    def __init__(self) -> None:
        self._start(native.tanh)


class Softmax(Module):
    """exp(input), scaled to sum to 1 along an axis."""

    def __init__(self, dim: int) -> None:
        self._start(native.softmax, dim)


class LogSoftmax(Module):
    """The logarithm of `Softmax`."""

    def __init__(self, dim: int) -> None:
        self._start(native.log_softmax, dim)


class Dropout(_MaybeInPlace):
    """In training, zeroes elements with probability `p` and scales up the rest."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self._start(native.dropout, p)
        self.inplace = inplace

    def _writes(self) -> bool:
        return self.inplace and self.training


class Flatten(Module):
    """Joins these axes."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self._start(native.flatten, start_dim, end_dim)


class Identity(Module):
    """Returns its input. It takes any options, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input
