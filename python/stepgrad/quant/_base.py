"""What observers and quantizers share."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self

from ..nn.module import Module


class QuantModule(Module):
    # The methods that the library calls, unless it has its own for the class.
    _called_by_library: ClassVar[tuple[str, ...]] = ()
    _is_built_in: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        ignored = [name for name in cls._called_by_library if name in vars(cls)]
        if ignored and cls._is_built_in and not cls.__module__.startswith("stepgrad."):
            raise TypeError(
                f"{cls.__name__} overrides {ignored[0]} of a built-in class, which the library "
                "would not call; derive from Quantizer or Observer, and hold the other as a child"
            )

    @classmethod
    def with_args(cls, **options: Any) -> Callable[..., Self]:
        """The class, with these arguments filled in."""
        return functools.partial(cls, **options)
