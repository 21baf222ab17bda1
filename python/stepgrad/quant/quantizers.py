"""Modules that move a tensor onto a grid."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias, Unpack

from .._C import quant_parts as native
from .._C.core import Tensor
from .._C.nn import Native
from .._C.quant import Grid, GridSpec, fake_quantize
from .._typing import Data
from ..nn.module import Module, classes_by_kind
from ._base import QuantModule
from ._options import GridOptions, spec_from
from .observers import MovingAverageMinMaxObserver, MseObserver, Observer, QParams

__all__ = [
    "DynamicFakeQuantize",
    "FakeQuantize",
    "FixedQParamsFakeQuantize",
    "LearnableFakeQuantize",
    "Quantizer",
    "named_quantizers",
]

ObserverOrClass: TypeAlias = Observer | Callable[..., Observer]


def _made(observer: ObserverOrClass, options: dict[str, Any]) -> Observer:
    if not isinstance(observer, Observer):
        return observer(**options)
    if options:
        raise TypeError(f"got an observer and {', '.join(options)}; pass those to the observer")
    return observer


class Quantizer(QuantModule):
    """Observes a tensor, in training mode only, and then quantizes it.

    One of your own overrides `grid`, and `adapt` or `quantize` as it needs. If `quantize` ends in
    `fake_quantize`, it converts like any other.
    """

    _called_by_library = (
        "grid",
        "adapt",
        "quantize",
        "penalty",
        "set_progress",
        "begin_calibration",
        "end_calibration",
    )

    def __init__(self, spec: GridSpec | None = None, **options: Unpack[GridOptions]) -> None:
        self._start(native.quantizer, spec_from(spec, options))

    @property
    def spec(self) -> GridSpec:
        """The codes and the granularity of its grid."""
        return native.quantizer_spec(self)

    def grid(self) -> Grid:
        """To override: the grid in use. A scale that is a parameter is then learned."""
        raise NotImplementedError(f"{type(self).__name__} has no grid; override grid")

    def adapt(self, x: Tensor) -> None:
        """To override: learns from `x`, without gradients. Keep what it learns in buffers."""

    def quantize(self, x: Tensor) -> Tensor:
        """To override, for another rounding or gradient."""
        return fake_quantize(x, self.grid(), refuse_nan=True)

    def penalty(self, weight: Tensor | None) -> Tensor | None:
        """To override: a term for `quant.penalty`. `weight` is None for an activation."""
        return None

    def set_progress(self, progress: float) -> None:
        """To override, for a schedule: the share of training that is done."""

    def bits(self) -> float:
        """Of one element; their mean, if they differ."""
        return native.bits(self)

    def begin_calibration(self) -> None:
        """To override: forgets what was observed, and observes from now on."""
        self.enable_observer()

    def end_calibration(self) -> None:
        """To override: keeps what was observed, as the start of training."""

    def calculate_qparams(self) -> tuple[Tensor, Tensor]:
        """The scale and the zero point in use."""
        return QParams.of(native.quantizer_grid(self))

    def enable_observer(self, enabled: bool = True) -> None:
        """Sets whether it observes in training."""
        native.enable_observer(self, enabled)

    def disable_observer(self) -> None:
        """The same as `enable_observer(False)`."""
        self.enable_observer(False)

    def enable_fake_quant(self, enabled: bool = True) -> None:
        """Sets whether it rounds."""
        native.enable_fake_quant(self, enabled)

    def disable_fake_quant(self) -> None:
        """The same as `enable_fake_quant(False)`."""
        self.enable_fake_quant(False)


class _BuiltIn(Quantizer):
    _is_built_in = True

    def grid(self) -> Grid:
        """The grid in use, without gradients. It raises if there is none yet."""
        return native.quantizer_grid(self)

    def penalty(self, weight: Tensor | None) -> Tensor | None:
        return native.quantizer_penalty(self, weight)

    def set_progress(self, progress: float) -> None:
        native.quantizer_progress(self, progress)

    def begin_calibration(self) -> None:
        native.begin_calibration(self)

    def end_calibration(self) -> None:
        native.end_calibration(self)


classes_by_kind.append((native.is_quantizer, _BuiltIn))


class FakeQuantize(_BuiltIn):
    """Quantizes on its observer's grid. It takes an observer, or a class and its arguments."""

    observer: Observer
    scale: Tensor
    zero_point: Tensor

    def __init__(
        self, observer: ObserverOrClass = MovingAverageMinMaxObserver, **observer_kwargs: Any
    ) -> None:
        self._start(native.fake_quantize, _made(observer, observer_kwargs))


class LearnableFakeQuantize(_BuiltIn):
    """Scale and zero point are parameters (LSQ, Esser et al. 2020), `channels` of each.

    The observer sets them for `warmup_batches`, or with 0 until `enable_param_learning`.
    """

    observer: Observer
    scale: Tensor
    zero_point: Tensor
    _make: ClassVar[Callable[..., Native]] = staticmethod(native.learnable)

    def __init__(
        self,
        observer: ObserverOrClass = MseObserver,
        *,
        channels: int = 1,
        warmup_batches: int = 1,
        learn_zero_point: bool = True,
        use_grad_scaling: bool = False,
        **observer_kwargs: Any,
    ) -> None:
        options = (channels, warmup_batches, learn_zero_point, use_grad_scaling)
        self._start(type(self)._make, _made(observer, observer_kwargs), *options)

    def enable_static_estimate(self) -> None:
        """The observer sets the grid, until told otherwise."""
        native.enable_static_estimate(self)

    def enable_param_learning(self, enabled: bool = True) -> None:
        """Gradients set the grid. With False, it stays as it is."""
        native.enable_param_learning(self, enabled)

    def is_learning(self) -> bool:
        """Whether gradients set the grid."""
        return native.is_learning(self)

    def set_grid(self, scale: Data, zero_point: Data) -> None:
        """Starts learning from these values, without data."""
        native.set_grid(self, scale, zero_point)


class FixedQParamsFakeQuantize(_BuiltIn):
    """For a range that is known beforehand. It needs no data."""

    def __init__(
        self,
        scale: float,
        zero_point: float,
        spec: GridSpec | None = None,
        **options: Unpack[GridOptions],
    ) -> None:
        self._start(native.fixed, spec_from(spec, options), scale, zero_point)


class DynamicFakeQuantize(_BuiltIn):
    """Quantizes each tensor, or each of its rows, on the grid that covers it."""

    def __init__(
        self, spec: GridSpec | None = None, per_row: bool = False, **options: Unpack[GridOptions]
    ) -> None:
        self._start(native.dynamic, spec_from(spec, options), per_row)

    def grid_for(self, x: Data) -> Grid:
        """The grid that `x` would get."""
        return native.grid_for(self, x)


def named_quantizers(model: Module) -> list[tuple[str, Quantizer]]:
    """Every quantizer in a model, by path."""
    return [(path, part) for path, part in model.named_modules() if isinstance(part, Quantizer)]
