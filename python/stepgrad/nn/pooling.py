"""Pooling layers."""

from typing import ClassVar

from .._C import nn as native
from .._typing import Sizes
from .module import Module

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
]


class _MaxPool(Module):
    _axes: ClassVar[int]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        sizes = (kernel_size, kernel_size if stride is None else stride, padding, dilation)
        self._start(native.pool, True, self._axes, *sizes, ceil_mode, True)


class _AvgPool(Module):
    _axes: ClassVar[int]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        sizes = (kernel_size, kernel_size if stride is None else stride, padding, 1)
        self._start(native.pool, False, self._axes, *sizes, ceil_mode, count_include_pad)


class _AdaptiveMaxPool(Module):
    _axes: ClassVar[int]

    def __init__(self, output_size: Sizes) -> None:
        self._start(native.adaptive_pool, True, self._axes, output_size)


class _AdaptiveAvgPool(Module):
    _axes: ClassVar[int]

    def __init__(self, output_size: Sizes) -> None:
        self._start(native.adaptive_pool, False, self._axes, output_size)


class MaxPool1d(_MaxPool):
    """The largest element in each window of [batch, channels, length]."""

    _axes = 1


class MaxPool2d(_MaxPool):
    """The largest element in each window of [batch, channels, height, width]."""

    _axes = 2


class MaxPool3d(_MaxPool):
    """The largest element in each window of [batch, channels, depth, height, width]."""

    _axes = 3


class AvgPool1d(_AvgPool):
    """The mean of each window of [batch, channels, length]."""

    _axes = 1


class AvgPool2d(_AvgPool):
    """The mean of each window of [batch, channels, height, width]."""

    _axes = 2


class AvgPool3d(_AvgPool):
    """The mean of each window of [batch, channels, depth, height, width]."""

    _axes = 3


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """Max pooling to a given size, of [batch, channels, length]."""

    _axes = 1


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """Max pooling to a given size, of [batch, channels, height, width]."""

    _axes = 2


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """Max pooling to a given size, of [batch, channels, depth, height, width]."""

    _axes = 3


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """Average pooling to a given size, of [batch, channels, length]."""

    _axes = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """Average pooling to a given size, of [batch, channels, height, width]."""

    _axes = 2


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    """Average pooling to a given size, of [batch, channels, depth, height, width]."""

    _axes = 3
