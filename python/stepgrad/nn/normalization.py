"""Normalization layers."""

from typing import ClassVar

from .._C import nn as native
from .._C.core import Tensor
from .._typing import Sizes
from .module import Module

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "GroupNorm",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LayerNorm",
    "RMSNorm",
]


class _NormBase(Module):
    running_mean: Tensor
    running_var: Tensor
    _axes: ClassVar[int]

    def reset_running_stats(self) -> None:
        """Forgets the batches seen so far."""
        native.reset_running_stats(self)

    def freeze_statistics(self, frozen: bool = True) -> None:
        """While frozen, it uses its running statistics and leaves them alone, even in training."""
        native.freeze_batch_norm(self, frozen)

    @property
    def statistics_frozen(self) -> bool:
        """See `freeze_statistics`."""
        return native.statistics_frozen(self)


class _BatchNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        options = (eps, momentum, bool(affine), bool(track_running_stats))
        self._start(native.batch_norm, self._axes, num_features, *options)


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
    ) -> None:
        options = (eps, momentum, bool(affine), bool(track_running_stats))
        self._start(native.instance_norm, self._axes, num_features, *options)


class BatchNorm1d(_BatchNorm):
    """Normalizes each channel of [batch, channels] or [batch, channels, length]."""

    _axes = 1


class BatchNorm2d(_BatchNorm):
    """Normalizes each channel of [batch, channels, height, width]."""

    _axes = 2


class BatchNorm3d(_BatchNorm):
    """Normalizes each channel of [batch, channels, depth, height, width]."""

    _axes = 3


class InstanceNorm1d(_InstanceNorm):
    """Normalizes each example's channels of [batch, channels, length]."""

    _axes = 1


class InstanceNorm2d(_InstanceNorm):
    """Normalizes each example's channels of [batch, channels, height, width]."""

    _axes = 2


class InstanceNorm3d(_InstanceNorm):
    """Normalizes each example's channels of [batch, channels, depth, height, width]."""

    _axes = 3


class LayerNorm(Module):
    """Normalizes over the last axes."""

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        self._start(native.layer_norm, normalized_shape, eps, elementwise_affine, bias)


class RMSNorm(Module):
    """Divides by the root mean square over the last axes."""

    def __init__(
        self, normalized_shape: Sizes, eps: float | None = None, elementwise_affine: bool = True
    ) -> None:
        self._start(native.rms_norm, normalized_shape, eps, elementwise_affine)


class GroupNorm(Module):
    """Normalizes each group of an example's channels."""

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True
    ) -> None:
        self._start(native.group_norm, num_groups, num_channels, eps, affine)
