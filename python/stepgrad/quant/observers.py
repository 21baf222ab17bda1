"""Observers watch tensors and propose a grid for them.

Each takes a GridSpec, or its options by keyword: `MinMaxObserver(quant_min=0, quant_max=255)`.
"""

from typing import NamedTuple, Unpack

from .._C import quant_parts as native
from .._C.core import Tensor, dtype
from .._C.quant import Grid, GridSpec
from .._typing import Data
from ..nn.module import classes_by_kind
from ._base import QuantModule
from ._options import GridOptions, spec_from

__all__ = [
    "FixedQParamsObserver",
    "HistogramObserver",
    "InputEqualizationObserver",
    "MinMaxObserver",
    "MovingAverageMinMaxObserver",
    "MovingAveragePerChannelMinMaxObserver",
    "MseObserver",
    "Observer",
    "PerChannelMinMaxObserver",
    "PercentileObserver",
    "QParams",
    "WeightEqualizationObserver",
    "calculate_equalization_scale",
]


class QParams(NamedTuple):
    """Each has one element for each slice of the grid."""

    scale: Tensor
    zero_point: Tensor

    @classmethod
    def of(cls, grid: Grid) -> "QParams":
        """The zero point is int32, as in PyTorch, unless the scheme leaves it unrounded."""
        return cls(grid.scale, grid.zero_point if grid.float_zero_point else grid.zero_point.int())


class Observer(QuantModule):
    """As a module it returns its input, and observes it in training mode.

    One of your own overrides `update`, and `chosen_range` or `calculate_qparams`. The buffers
    `min_val` and `max_val` cover all that it has seen.
    """

    min_val: Tensor
    max_val: Tensor
    _called_by_library = ("update", "chosen_range", "calculate_qparams", "reset")

    def __init__(self, spec: GridSpec | None = None, **options: Unpack[GridOptions]) -> None:
        self._start(native.observer, spec_from(spec, options))

    @property
    def spec(self) -> GridSpec:
        """The codes and the granularity of its grids."""
        return native.observer_spec(self)

    @property
    def quant_min(self) -> int:
        """The lowest code."""
        return self.spec.quant_min

    @property
    def quant_max(self) -> int:
        """The highest code."""
        return self.spec.quant_max

    def observe(self, x: Data) -> None:
        """Takes in one tensor, in any mode. NaN or infinity raises, and changes nothing."""
        native.observe(self, x)

    def update(self, x: Tensor) -> None:
        """To override: learns from a tensor that is finite and not empty."""

    def chosen_range(self) -> tuple[Tensor, Tensor]:
        """To override: the values that the grid should cover."""
        return self.min_val, self.max_val

    def calculate_qparams(self) -> tuple[Tensor, Tensor]:
        """The scale and the zero point for what has been seen."""
        return QParams.of(native.inherited_grid(self))

    def grid(self) -> Grid:
        """The same with the range of codes, as `fake_quantize` takes it."""
        return native.observer_grid(self)

    def reset(self) -> None:
        """Forgets what has been seen."""
        native.reset_observer(self)


class _BuiltIn(Observer):
    _is_built_in = True


classes_by_kind.append((native.is_observer, _BuiltIn))


class MinMaxObserver(_BuiltIn):
    """Covers every value seen."""

    def __init__(self, spec: GridSpec | None = None, **options: Unpack[GridOptions]) -> None:
        self._start(native.min_max_observer, spec_from(spec, options))


class PerChannelMinMaxObserver(MinMaxObserver):
    """The same for each index along `ch_axis`, which is 0 by default."""

    def __init__(self, **options: Unpack[GridOptions]) -> None:
        super().__init__(spec_from(None, options, axis=0))


class MovingAverageMinMaxObserver(_BuiltIn):
    """Starts at the first tensor's extremes, and moves part of the way to each later one's."""

    def __init__(
        self,
        spec: GridSpec | None = None,
        averaging_constant: float = 0.01,
        **options: Unpack[GridOptions],
    ) -> None:
        self._start(native.moving_average_observer, spec_from(spec, options), averaging_constant)


class MovingAveragePerChannelMinMaxObserver(MovingAverageMinMaxObserver):
    """The same for each index along `ch_axis`, which is 0 by default."""

    def __init__(self, averaging_constant: float = 0.01, **options: Unpack[GridOptions]) -> None:
        super().__init__(spec_from(None, options, axis=0), averaging_constant)


class HistogramObserver(_BuiltIn):
    """Trims the tails of a histogram for as long as that lowers the squared error."""

    def __init__(
        self, spec: GridSpec | None = None, bins: int = 2048, **options: Unpack[GridOptions]
    ) -> None:
        self._start(native.histogram_observer, spec_from(spec, options), bins)


class MseObserver(_BuiltIn):
    """The mean of the ranges whose grids have the least squared error on each tensor.

    With `averaging_constant` it is a moving average. With `sample_size`, each tensor after the
    first is judged by about that many values.
    """

    def __init__(
        self,
        spec: GridSpec | None = None,
        averaging_constant: float | None = None,
        sample_size: int | None = None,
        **options: Unpack[GridOptions],
    ) -> None:
        self._start(native.mse_observer, spec_from(spec, options), averaging_constant, sample_size)


class PercentileObserver(_BuiltIn):
    """Ignores the values beyond a percentile at either end."""

    def __init__(
        self,
        spec: GridSpec | None = None,
        percentile: float = 99.99,
        **options: Unpack[GridOptions],
    ) -> None:
        self._start(native.percentile_observer, spec_from(spec, options), percentile)


class FixedQParamsObserver(_BuiltIn):
    """Proposes one grid, whatever it sees."""

    def __init__(
        self,
        scale: float,
        zero_point: float,
        spec: GridSpec | None = None,
        **options: Unpack[GridOptions],
    ) -> None:
        self._start(native.fixed_observer, spec_from(spec, options), scale, zero_point)


class _EqualizationObserver(_BuiltIn):
    def channel_range(self) -> tuple[Tensor, Tensor]:
        """The extremes of each input channel."""
        return native.channel_range(self)

    def set_equalization_scale(self, scale: Data) -> None:
        """One positive number for each input channel. There is no grid until it is set."""
        native.set_equalization_scale(self, scale)


class InputEqualizationObserver(_EqualizationObserver):
    """Keeps an input's extremes by channel. `channel_axis` is -1 for a Linear's input."""

    def __init__(
        self,
        spec: GridSpec | None = None,
        channel_axis: int = 1,
        output_observer: Observer | None = None,
        **options: Unpack[GridOptions],
    ) -> None:
        spec = spec_from(spec, options)
        self._start(native.input_equalization_observer, spec, channel_axis, output_observer)


class WeightEqualizationObserver(_EqualizationObserver):
    """Keeps a weight's extremes by input column and by output row."""

    def __init__(self, spec: GridSpec | None = None, **options: Unpack[GridOptions]) -> None:
        spec = spec_from(spec, options, dtype=dtype.int8, scheme="symmetric")
        self._start(native.weight_equalization_observer, spec)


def calculate_equalization_scale(
    input_observer: InputEqualizationObserver, weight_observer: WeightEqualizationObserver
) -> Tensor:
    """sqrt(weight column range / input channel range), and 1 where that is 0 or not finite."""
    return native.calculate_equalization_scale(input_observer, weight_observer)
