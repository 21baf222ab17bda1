"""The modes in Brevitas's layers and quantizers."""

from typing import Any

from brevitas import nn as quantized
from brevitas import quant
from peer_quantizers import Grid, Recipe
from torch import nn


class BrevitasRecipe(Recipe):
    """Activations that may be negative get a signed grid, which costs less than a zero point. Its
    default of 300 steps of percentiles would be far slower than either choice here."""

    def quantized_layer(self, kind: Any, *sizes: Any, **options: Any) -> nn.Module:
        layer = quantized.QuantLinear if issubclass(kind, nn.Linear) else quantized.QuantConv2d
        if self.mode == "w4a4-lsq":
            options |= {"weight_bit_width": 4, "weight_scaling_impl_type": "parameter_from_stats"}
        return layer(*sizes, weight_quant=quant.Int8WeightPerChannelFloat, **options)

    def _quantizer(self, grid: Grid, learn_zero_point: bool) -> nn.Module:
        kind = quant.Int8ActPerTensorFloat if learn_zero_point else quant.Uint8ActPerTensorFloat
        observed = self.mode == "w8a8"
        return quantized.QuantIdentity(
            act_quant=kind,
            bit_width=grid.high.bit_length(),
            scaling_stats_op="max",
            scaling_impl_type="stats" if observed else "parameter_from_stats",
            collect_stats_steps=1,
        )
