"""The quantizers of the methods for few bits. `prepare` makes them through their recipes."""

from .._C import quant_parts as native
from .._C.core import Tensor
from .quantizers import LearnableFakeQuantize, _BuiltIn

__all__ = [
    "BinaryFakeQuantize",
    "DorefaFakeQuantize",
    "GaussianFakeQuantize",
    "PactFakeQuantize",
    "PowerOfTwoFakeQuantize",
    "StochasticFakeQuantize",
    "TernaryFakeQuantize",
    "with_surrogate",
]


class PowerOfTwoFakeQuantize(LearnableFakeQuantize):
    """A learned scale that is used as the nearest power of two."""

    _make = staticmethod(native.power_of_two)


class StochasticFakeQuantize(LearnableFakeQuantize):
    """In training, rounds up or down at random so that the mean error is 0."""

    _make = staticmethod(native.stochastic)


class PactFakeQuantize(LearnableFakeQuantize):
    """Equal steps from 0 to a learned clipping level (Choi et al. 2018)."""

    def __init__(self, bits: int) -> None:
        self._start(native.pact, bits)

    def alpha(self) -> Tensor:
        """The clipping level, with its gradient."""
        return native.alpha(self)


class DorefaFakeQuantize(_BuiltIn):
    """For weights: tanh, scaled to fill [-1, 1] in equal steps (Zhou et al. 2016)."""

    def __init__(self, bits: int) -> None:
        self._start(native.dorefa, bits)


class GaussianFakeQuantize(_BuiltIn):
    """For weights: odd codes, with the best step for a normal distribution of their size."""

    def __init__(self, bits: int, channel_axis: int = 0) -> None:
        self._start(native.gaussian, bits, channel_axis)


class BinaryFakeQuantize(_BuiltIn):
    """scale * sign(x). With a `channel_axis` it is for a weight. See `binary` for the options."""

    _has_zero = False

    def __init__(
        self,
        surrogate: str = "clipped",
        scaling: str = "per_channel",
        clip_weights: bool = True,
        channel_axis: int | None = None,
    ) -> None:
        self._start(native.sign, self._has_zero, surrogate, scaling, clip_weights, channel_axis)


class TernaryFakeQuantize(BinaryFakeQuantize):
    """The same, but 0 up to a threshold."""

    _has_zero = True


def with_surrogate(x: Tensor, value: Tensor, surrogate: str = "clipped") -> Tensor:
    """The elements of `value`, whose gradient goes to `x` times a slope. See `binary`."""
    return native.with_surrogate(x, value, surrogate)
