"""Normalizations from one QuantizedTensor to another, in the integer model's arithmetic."""

from typing import Any, Self

from .._C import quant_parts as native
from .._C.quant import QuantizedTensor
from ..nn.module import Module
from .observers import Observer

__all__ = ["GroupNorm", "InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d", "LayerNorm"]


class _QuantizedNorm(Module):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(f"make a quantized {type(self).__name__} with from_float or from_reference")

    @classmethod
    def _from(cls, source: str, *args: Any) -> Self:
        layer = cls.__new__(cls)
        layer._hold(getattr(native, f"{cls.__name__}_from_{source}")(*args))
        return layer

    @classmethod
    def from_float(cls, layer: Module, output_observer: Observer) -> Self:
        """On the grid of an observer that has seen the float layer's outputs."""
        return cls._from("float", layer, output_observer)

    @classmethod
    def from_reference(cls, layer: Module, scale: float, zero_point: int) -> Self:
        """On this grid, over the whole range of the input's dtype."""
        return cls._from("reference", layer, scale, zero_point)

    def forward(self, input: QuantizedTensor) -> QuantizedTensor:
        return native.normalize(self, input)

    __call__ = forward


class LayerNorm(_QuantizedNorm):
    """From an `nn.LayerNorm`."""


class GroupNorm(_QuantizedNorm):
    """From an `nn.GroupNorm`."""


class InstanceNorm1d(_QuantizedNorm):
    """From an `nn.InstanceNorm1d`."""


class InstanceNorm2d(_QuantizedNorm):
    """From an `nn.InstanceNorm2d`."""


class InstanceNorm3d(_QuantizedNorm):
    """From an `nn.InstanceNorm3d`."""
