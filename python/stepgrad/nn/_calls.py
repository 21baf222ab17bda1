"""How a module is called: the library runs the call, and comes back for `forward` and the hooks."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from .._C.core import Tensor, tensor
from .._C.nn import HookHandle, Native
from .._hooks import Hooks, RemovableHandle
from ._frame import Frame, tensors_in


def _keeping_quantizers(forward: Callable[..., Any]) -> Callable[..., Any]:
    """Scripts call `model.forward(x)`. That skips hooks, and activations are quantized by one."""

    @functools.wraps(forward)
    def checked(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self, Calls) and self._would_skip_quantizers(checked):
            return self(*args, **kwargs)
        return forward(self, *args, **kwargs)

    return checked


class Calls:
    """The calls and hooks of `Module`."""

    _native: Native  # The library's half of the module.
    _hooks: Hooks
    _native_hooks: dict[int, tuple[HookHandle, bool, bool]]
    _hooks_added = 0
    _tensors_returned = 1  # By `forward`, when the library last called it.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        definer = next(base for base in cls.__mro__ if "forward" in vars(base))
        is_new = definer is cls or not issubclass(definer, Calls)  # A mixin may bring it.
        if is_new and inspect.isfunction(forward := vars(definer)["forward"]):
            cls.forward = _keeping_quantizers(forward)  # type: ignore[method-assign]

    def _hold(self, native: Native) -> None:
        vars(self).update(_native=native, _hooks=Hooks(), _native_hooks={})
        native.set_owner(self)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Computes the result. Call the module itself instead, which also runs its hooks."""
        if self._would_skip_quantizers(Calls.forward):
            return self(*args, **kwargs)
        return self._native.forward([*args, *kwargs.values()])

    def _would_skip_quantizers(self, forward: Callable[..., Any]) -> bool:
        """Whether a script has called a prepared model's `forward`, in place of the model."""
        is_prepared = "_prepare_options" in vars(self)
        return is_prepared and type(self).forward is forward and not self._native.is_running()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if args and not isinstance(args[0], Tensor) and hasattr(args[0], "__dlpack__"):
            args = (tensor(args[0]), *args[1:])
        frame = Frame(args, kwargs)
        return frame.output_with(self._native.call(frame.inputs(), frame))

    def _run_forward(self, caller: Frame | None, inputs: list[Tensor]) -> Tensor | None:
        frame = caller or Frame(inputs, {})
        frame.take_inputs(inputs)
        output = self.forward(*frame.args, **frame.kwargs)
        if caller is None:
            vars(self)["_tensors_returned"] = len(tensors_in(output)) or 1
        return frame.keep_output(output)

    def _required_inputs(self) -> int:
        """How many of a batch's entries are inputs, and not labels."""
        arguments = inspect.signature(self.forward).parameters.values()
        return (
            sum(x.kind <= x.POSITIONAL_OR_KEYWORD and x.default is x.empty for x in arguments) or 1
        )

    # Hooks.

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """`hook(module, args)` may return other arguments, and may call `module.substitute`."""
        return self._add_hook(self._new_hook_key(), (hook, with_kwargs), True, prepend)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """`hook(module, args, output)` may return another output."""
        return self._add_hook(self._new_hook_key(), (hook, with_kwargs), False, prepend)

    def substitute(self, name: str, value: Tensor) -> None:
        """In a pre-hook: until this call ends, the parameter `name` reads as `value`."""
        self._native.substitute(name, value)

    def _new_hook_key(self) -> int:
        self._hooks_added += 1
        return self._hooks_added

    def _add_hook(self, key: int, entry: Any, before: bool, prepend: bool) -> RemovableHandle:
        for removed in self._native_hooks.keys() - self._hooks.keys():
            self._native.remove_hook(self._native_hooks.pop(removed)[0])
        self._hooks[key] = entry
        self._native_hooks[key] = (self._native.add_hook(key, before, prepend), before, prepend)
        return RemovableHandle(self._hooks, key)

    def _run_pre_hook(self, key: int, caller: Frame | None, inputs: list[Tensor]) -> list[Tensor]:
        if key not in self._hooks:
            return inputs
        hook, with_kwargs = self._hooks[key]
        frame = caller or Frame(inputs, {})
        frame.take_inputs(inputs)
        result = hook(self, frame.args, frame.kwargs) if with_kwargs else hook(self, frame.args)
        if result is not None and with_kwargs:
            frame.args, frame.kwargs = result
        elif result is not None:
            frame.args = result if isinstance(result, tuple) else (result,)
        return frame.inputs()

    def _run_hook(
        self, key: int, caller: Frame | None, inputs: list[Tensor], first: Tensor | None
    ) -> Tensor | None:
        if key not in self._hooks:
            return first
        hook, with_kwargs = self._hooks[key]
        frame = caller or Frame(inputs, {})
        frame.take_inputs(inputs)
        output = frame.output_with(first)
        result = hook(self, frame.args, *([frame.kwargs] if with_kwargs else []), output)
        return frame.keep_output(output if result is None else result)
