"""Losses as modules. Each takes the options of its function in `functional`."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar

from .._C import functional as F
from .._C.core import Tensor
from .._typing import Data
from ..autograd import no_grad
from .module import Module

__all__ = [
    "BCELoss",
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "HingeEmbeddingLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "MultiMarginLoss",
    "NLLLoss",
    "Teacher",
]


class _Loss(Module):
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(self, weight: Tensor | None = None, **options: Any) -> None:
        super().__init__()
        if weight is not None:
            options["weight"] = weight
        self._options = list(options)
        for name, value in {"reduction": "mean", **options}.items():
            if isinstance(value, Tensor):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, input: Tensor, target: Data) -> Tensor:
        options = {name: getattr(self, name) for name in ("reduction", *self._options)}
        return type(self)._function(input, target, **options)


class CrossEntropyLoss(_Loss):
    """See `functional.cross_entropy`."""

    _function = staticmethod(F.cross_entropy)


class NLLLoss(_Loss):
    """See `functional.nll_loss`."""

    _function = staticmethod(F.nll_loss)


class MSELoss(_Loss):
    """See `functional.mse_loss`."""

    _function = staticmethod(F.mse_loss)


class L1Loss(_Loss):
    """See `functional.l1_loss`."""

    _function = staticmethod(F.l1_loss)


class BCELoss(_Loss):
    """See `functional.binary_cross_entropy`."""

    _function = staticmethod(F.binary_cross_entropy)


class BCEWithLogitsLoss(_Loss):
    """See `functional.binary_cross_entropy_with_logits`."""

    _function = staticmethod(F.binary_cross_entropy_with_logits)


class KLDivLoss(_Loss):
    """See `functional.kl_div`."""

    _function = staticmethod(F.kl_div)


class MultiMarginLoss(_Loss):
    """See `functional.multi_margin_loss`."""

    _function = staticmethod(F.multi_margin_loss)


class HingeEmbeddingLoss(_Loss):
    """See `functional.hinge_embedding_loss`."""

    _function = staticmethod(F.hinge_embedding_loss)


class Teacher:
    """A frozen copy of a model as it is now. The options are those of `distillation_loss`."""

    def __init__(self, model: Module, **options: float) -> None:
        self._model, self._options = copy.deepcopy(model).eval(), options

    @no_grad()
    def __call__(self, x: Data) -> Any:
        """Its logits, in evaluation mode and without gradients."""
        return self._model(x)

    def loss(self, logits: Tensor, x: Data, target: Tensor | None = None) -> Tensor:
        """The distillation loss of a student's `logits` for the batch `x`."""
        return F.distillation_loss(logits, self(x), target, **self._options)
