"""The handles of hooks, and hooks on gradients."""

import weakref
from collections.abc import Callable
from typing import Any, Self

from . import _C
from ._C.core import Tensor


class Hooks(dict[int, Any]):
    """The hooks of one module or tensor. Unlike a plain dict, it can be referred to weakly."""


class RemovableHandle:
    """Removes a hook when asked, or at the end of a `with` block. It keeps nothing alive."""

    def __init__(self, hooks: Hooks | None, key: int) -> None:
        self._hooks = weakref.ref(Hooks() if hooks is None else hooks)
        self._key = key

    def remove(self) -> None:
        """Does nothing if the hook or its module has gone."""
        if (hooks := self._hooks()) is not None:
            hooks.pop(self._key, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def __reduce__(self) -> tuple[Any, ...]:
        return RemovableHandle, (self._hooks(), self._key)


class _NotCopied(list[Hooks]):
    """As in PyTorch, a copy of a tensor has no hooks."""

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _NotCopied, ()


def on_gradient(x: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """What `Tensor.register_hook` does."""
    hooks = Hooks({0: hook})
    if isinstance(x, _C.core.Parameter):
        # The hook may refer to the parameter's module, and the graph would hide that cycle.
        weak = weakref.ref(hooks)
        _C.autograd.add_hook(x, lambda: (weak() or Hooks()).get(0))
        vars(x).setdefault("_gradient_hooks", _NotCopied()).append(hooks)
    else:
        _C.autograd.add_hook(x, lambda: hooks.get(0))
    return RemovableHandle(hooks, 0)
