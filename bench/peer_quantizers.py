"""PyTorch's fake quantizers, and the same written as formulas, which torch.compile can fuse."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.ao import quantization

AVERAGING = 0.01
SMALLEST_SCALE = 1e-8


@dataclass(frozen=True)
class Grid:
    low: int
    high: int
    channels: int = 0  # Weights are symmetric and per channel; activations affine and per tensor.

    def extremes(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = x.detach()
        if not self.channels:
            return x.amin().clamp(max=0).reshape(1), x.amax().clamp(min=0).reshape(1)
        largest = x.abs().amax(tuple(range(1, x.dim())))
        return -largest, largest

    def fit(self, smallest: Tensor, largest: Tensor) -> tuple[Tensor, Tensor]:
        """The scale and the zero point."""
        scale = ((largest - smallest) / (self.high - self.low)).clamp(min=SMALLEST_SCALE)
        return scale, torch.zeros_like(scale) if self.channels else (-smallest / scale).round()

    def fake_quantize(self, x: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
        shape = (-1,) + (1,) * (x.dim() - 1)
        scale, zero_point = scale.view(shape), round_through(zero_point).view(shape)
        codes = (round_through(x * (1 / scale)) + zero_point).clamp(self.low, self.high)
        return (codes - zero_point) * scale


def round_through(x: Tensor) -> Tensor:
    return x + (x.round() - x).detach()


def fused_observer(grid: Grid) -> nn.Module:
    if not grid.channels:
        return quantization.FusedMovingAvgObsFakeQuantize(quant_min=grid.low, quant_max=grid.high)
    return quantization.FusedMovingAvgObsFakeQuantize(
        quantization.MovingAveragePerChannelMinMaxObserver,
        grid.low,
        grid.high,
        dtype=torch.qint8,
        qscheme=torch.per_channel_symmetric,
        averaging_constant=1,
    )


class ObservedFormula(nn.Module):
    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self.grid = grid
        self.started = False
        self.register_buffer("range", torch.zeros(2, grid.channels or 1))

    def forward(self, x: Tensor) -> Tensor:
        share = AVERAGING if self.started and not self.grid.channels else 1.0
        self.range.lerp_(torch.stack(self.grid.extremes(x)), share)
        if not self.started:
            self.started = True
        return self.grid.fake_quantize(x, *self.grid.fit(*self.range))


class Learned(nn.Module):
    """LSQ. Its grid starts from the first batch."""

    def __init__(self, grid: Grid, learn_zero_point: bool, formulas: bool) -> None:
        super().__init__()
        self.grid, self.formulas = grid, formulas
        self.started = False
        self.scale = nn.Parameter(torch.ones(grid.channels or 1))
        self.zero_point = nn.Parameter(torch.zeros(grid.channels or 1), learn_zero_point)

    def forward(self, x: Tensor) -> Tensor:
        grid = self.grid
        if not self.started:
            self.scale.data, self.zero_point.data = grid.fit(*grid.extremes(x))
            self.started = True
        self.scale.data.clamp_(min=SMALLEST_SCALE)
        if self.formulas:
            return grid.fake_quantize(x, self.scale, self.zero_point)
        if grid.channels:
            return torch._fake_quantize_learnable_per_channel_affine(
                x, self.scale, self.zero_point, 0, grid.low, grid.high
            )
        return torch._fake_quantize_learnable_per_tensor_affine(
            x, self.scale, self.zero_point, grid.low, grid.high
        )


@dataclass(frozen=True)
class Recipe:
    """Makes the quantizers of a mode. Those of activations come as lists, empty in float."""

    mode: str
    formulas: bool = False

    @property
    def is_float(self) -> bool:
        return self.mode == "float"

    def quantized_layer(self, kind: Any, *sizes: Any, **options: Any) -> nn.Module:
        layer = kind(*sizes, **options)
        low, high = (-127, 127) if self.mode == "w8a8" else (-8, 7)
        layer.quantizer = self._quantizer(Grid(low, high, len(layer.weight)), False)
        return layer

    def input(self) -> list[nn.Module]:
        return [] if self.is_float else [self._quantizer(Grid(0, 255), learn_zero_point=True)]

    def activation(self, non_negative: bool = False) -> list[nn.Module]:
        grid = Grid(0, 255 if self.mode == "w8a8" else 15)
        return [] if self.is_float else [self._quantizer(grid, learn_zero_point=not non_negative)]

    def _quantizer(self, grid: Grid, learn_zero_point: bool) -> nn.Module:
        if self.mode == "w4a4-lsq":
            return Learned(grid, learn_zero_point, self.formulas)
        return ObservedFormula(grid) if self.formulas else fused_observer(grid)
