"""Clipping gradients. Call these between `backward` and the optimizer's `step`."""

from collections.abc import Iterable

from .._C import training
from .._C.core import Tensor, tensor


def _listed(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [parameters] if isinstance(parameters, Tensor) else list(parameters)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0
) -> Tensor:
    """Scales all gradients so that their joint norm is at most `max_norm`.

    It returns the norm that they had, and raises if that is not finite.
    """
    return tensor(training.clip_grad_norm(_listed(parameters), max_norm, float(norm_type)))


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Clamps each element of each gradient to [-clip_value, clip_value]."""
    training.clip_grad_value(_listed(parameters), clip_value)
