"""The library's calls take tensors and give one. A frame holds the rest of a Python call."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

from .._C.core import Tensor


def _same_or(old: Any, new: Tensor) -> Tensor:
    """Keeps the Python object, with its class and attributes, if it is the same tensor."""
    return old if hash(old) == hash(new) else new


def tensors_in(output: Any) -> list[tuple[Any, Tensor]]:
    """The tensors at the top of a tuple, list or dict, with their places."""
    places: Iterable[tuple[Any, Any]] = ()
    if isinstance(output, dict):
        places = output.items()
    elif isinstance(output, tuple | list):
        places = enumerate(output)
    return [(place, value) for place, value in places if isinstance(value, Tensor)]


class Frame:
    """The library sees the arguments that are tensors, and the first tensor of the result."""

    __slots__ = ("args", "kwargs", "output")

    def __init__(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = tuple(args), kwargs
        self.output: Any = None

    def inputs(self) -> list[Tensor]:
        return [x for x in (*self.args, *self.kwargs.values()) if isinstance(x, Tensor)]

    def take_inputs(self, tensors: Sequence[Tensor]) -> None:
        given = iter(tensors)

        def take(old: Any) -> Any:
            return _same_or(old, next(given)) if isinstance(old, Tensor) else old

        self.args = tuple(map(take, self.args))
        if self.kwargs:
            self.kwargs = {name: take(old) for name, old in self.kwargs.items()}

    def keep_output(self, output: Any) -> Tensor | None:
        self.output = output
        if isinstance(output, Tensor):
            return output
        return next((value for _, value in tensors_in(output)), None)

    def output_with(self, first: Tensor | None) -> Any:
        output = self.output
        if first is None:
            return output
        if output is None or isinstance(output, Tensor):
            return _same_or(output, first)
        place, old = tensors_in(output)[0]
        if _same_or(old, first) is old:
            return output
        changed: Any = list(output) if isinstance(output, tuple) else copy.copy(output)
        changed[place] = first
        return getattr(output, "_make", tuple)(changed) if isinstance(output, tuple) else changed
