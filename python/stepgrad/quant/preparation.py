"""From a float model to one that quantizes, and from that to an integer model."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from .._C import quant_parts as native
from .._C.quant import IntegerModel
from .._typing import Example
from ..nn.module import Module
from .recipes import Recipe

__all__ = ["Override", "PrepareOptions", "convert", "prepare", "unprepare"]

M = TypeVar("M", bound=Module)


@dataclass(frozen=True)
class Override:
    """Other settings for the modules whose path matches a pattern such as "blocks.*.conv".

    They hold for those modules' weights, and for the activations that they take in.
    """

    pattern: str
    weight_bits: int | None = None
    activation_bits: int | None = None
    weight_quantizer: Recipe | None = None
    activation_quantizer: Recipe | None = None


@dataclass(frozen=True)
class PrepareOptions:
    """The arguments of `prepare` after the example."""

    weight_bits: int = 8
    activation_bits: int = 8
    method: str = "recommended"
    input_bits: int | None = None
    weight_quantizer: Recipe | None = None
    activation_quantizer: Recipe | None = None
    placement: str = "automatic"
    overrides: Sequence[Override] = ()


def prepare(
    model: M,
    example: Example = None,
    weight_bits: int = 8,
    activation_bits: int = 8,
    *,
    method: str = "recommended",
    input_bits: int | None = None,
    weight_quantizer: Recipe | None = None,
    activation_quantizer: Recipe | None = None,
    placement: str = "automatic",
    overrides: Sequence[Override] = (),
) -> M:
    """Adds quantizers to a model's weights and activations, in place. Make optimizers afterwards.

    It runs the model once on `example`, a batch or a tuple with one for each input, and changes no
    state by that. Widths are 1 to 16, or `unquantized`. `method` is one of `methods()`; a recipe
    given as `weight_quantizer` or `activation_quantizer` takes its place. `placement` is
    "automatic", "everywhere" or "product_inputs". Of several `overrides`, the later wins.
    """
    recipes = (weight_quantizer, activation_quantizer)
    options = PrepareOptions(
        weight_bits, activation_bits, method, input_bits, *recipes, placement, tuple(overrides)
    )
    native.prepare(model, example, options)
    note_prepared(model, options)
    return model


def note_prepared(model: Module, options: PrepareOptions) -> None:
    vars(model).update(_prepare_options=options, _reducer=_reduce)


def unprepare(model: M) -> M:
    """Removes all that `prepare` added. The float weights stay as they were trained."""
    native.unprepare(model)
    model._adopt_parts()
    del model._prepare_options, model._reducer
    return model


def _reduce(model: Module) -> tuple[Any, ...]:
    """A pickle holds the float model, and what it takes to prepare that again."""
    modes = {path: module.training for path, module in model.named_modules()}
    how = (native.example_of(model), model._prepare_options, model.state_dict(), modes)
    return _prepare_again, (unprepare(copy.deepcopy(model)), *how)


def _prepare_again(
    model: M, example: Example, options: PrepareOptions, state: Any, modes: dict[str, bool]
) -> M:
    prepare(model, example, **vars(options)).load_state_dict(state)
    for path, module in model.named_modules():
        module.training = modes[path]
    return model


def convert(
    model: Module,
    *,
    allow_float: bool = False,
    labels: Sequence[str] = (),
    example: Example = None,
) -> IntegerModel:
    """The integer model of a prepared model that has been trained or calibrated.

    It gives the same bits as `model.eval()`, and the model is not changed. `allow_float` keeps what
    has no integer form as float parts. `labels` name the classes. `example` fixes the sizes of the
    inputs, in place of the one given to `prepare`.
    """
    integer = native.convert(model, allow_float, labels, example)
    if model._tensors_returned > 1:
        raise ValueError(
            f"convert: the model returns {model._tensors_returned} tensors, but an integer model "
            "has one output; join them with cat"
        )
    return integer
