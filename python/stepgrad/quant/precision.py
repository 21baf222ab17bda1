"""Mixed precision for a budget of bytes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from .._C import quant_parts as native
from .._C.core import Tensor
from ..nn.module import Module
from .preparation import Override, PrepareOptions, note_prepared

__all__ = ["prepare_within"]


def prepare_within(
    model: Module,
    max_bytes: int,
    batches: Any,
    *,
    widths: Sequence[int] = (2, 3, 4, 5, 6, 8),
    damage: str | Callable[[Tensor, Tensor], float] = "squared_error",
    size: Callable[[Module], int] | None = None,
    **prepare_options: Any,
) -> PrepareOptions:
    """Prepares and calibrates a trained model with the widths that do least damage in the budget.

    `size` is what the budget limits, by default `model_bytes`. See `sensitivity` for `damage`, and
    `prepare` for the other options. `prepare(other, example, **vars(result))` repeats the choice.
    """
    options = PrepareOptions(**prepare_options)
    chosen = native.prepare_within(model, max_bytes, batches, widths, options, damage, size)
    overrides = (*options.overrides, *(Override(path, bits) for path, bits in chosen))
    options = dataclasses.replace(options, overrides=overrides)
    note_prepared(model, options)
    return options
