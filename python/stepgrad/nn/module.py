"""The base class of layers and models."""

import inspect
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from .. import _C
from .._C.core import Parameter, Tensor, dtype, memory_format, tensor
from .._C.nn import Native
from .._hooks import Hooks, RemovableHandle
from .._typing import Data
from ..cuda import device
from . import _copying
from ._frame import Frame, tensors_in

__all__ = ["IncompatibleKeys", "Module"]

_MISSING = object()

# The classes for modules that the library makes: by their name, or else by a test of their kind.
classes_by_name: dict[str, type["Module"]] = {}
classes_by_kind: list[tuple[Callable[[Native], bool], type["Module"]]] = []


def wrap(native: Native) -> "Module":
    """The Python half of a module that the library made."""
    kinds = (cls for test, cls in classes_by_kind if test(native))
    cls = classes_by_name.get(native.type_name()) or next(kinds, Module)
    module = cls.__new__(cls)
    module._hold(native)
    return module


class IncompatibleKeys(NamedTuple):
    """What a load that was not strict passed over."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class Module:
    """A layer or a model. Assign its parts in `__init__`, and write `forward`, as in PyTorch."""

    _native: Native
    _tensors: dict[str, Tensor]  # The Python objects of the parameters and buffers.
    _declared: dict[str, tuple[Any, ...]]  # How those were registered.
    _assigned: dict[str, "Module"]  # The children that were assigned in Python.
    _found: dict[str, "Module"]  # All children when last listed, with those the library added.
    _hooks: Hooks
    _native_hooks: dict[int, tuple[_C.nn.HookHandle, bool, bool]]
    _recipe: tuple[Any, ...] | None = None  # Makes the library's half again, for pickle.
    _changed_by: str  # Set by a tool whose hooks a pickle would lose.
    _hooks_added = 0
    _tensors_returned = 1  # By `forward`, when the library last called it.

    def __init__(self) -> None:
        self._start(_C.nn.module)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("stepgrad."):
            classes_by_name.setdefault(cls.__name__, cls)

    def _start(self, make: Callable[..., Native], *args: Any) -> None:
        self._hold(make(*args))
        self._recipe = (make.__module__, make.__name__, args)
        self._native.set_class(type(self).__name__, type(self).forward is not Module.forward)
        self._adopt_parts()

    def _hold(self, native: Native) -> None:
        vars(self).update(_native=native, _tensors={}, _declared={}, _assigned={}, _found={})
        vars(self).update(_hooks=Hooks(), _native_hooks={})
        native.set_owner(self)

    def _adopt_parts(self) -> None:
        for _ in self.modules():
            pass

    # Calls.

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Computes the result. Call the module itself instead, which also runs its hooks."""
        return self._native.forward([*args, *kwargs.values()])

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

    # Parts.

    def register_parameter(
        self,
        name: str,
        param: Parameter | None,
        *,
        weight_decay: bool = True,
        max_relative_step: float = 0,
    ) -> None:
        """Adds a parameter. The options are rules that every optimizer obeys.

        `weight_decay=False` exempts it, and `max_relative_step=0.5` keeps each step within half of
        an element's size, so that a learned scale stays positive.
        """
        self._declare(name, param, "declare_parameter", weight_decay, max_relative_step)

    def register_buffer(
        self, name: str, tensor: Data | None, persistent: bool = True, *, any_shape: bool = False
    ) -> None:
        """Adds state that is not trained. With `any_shape`, it takes the shape that is loaded."""
        rule = "not_saved" if not persistent else "any_shape" if any_shape else "same_shape"
        self._declare(name, tensor, "declare_buffer", rule)

    def _declare(self, name: str, value: Data | None, how: str, *rules: Any) -> None:
        getattr(self._native, how)(name, *rules)
        self._declared.setdefault(name, (how, *rules))
        self._native.set(name, self._tensors, value)
        vars(self).pop(name, None)

    def add_module(self, name: str, module: "Module") -> None:
        """Adds a child, or replaces the one of that name."""
        if not isinstance(module, Module):
            raise TypeError(f"'{name}': got a {type(module).__name__}, expected a stepgrad module")
        self._native.set_child(name, module._native)
        self._assigned[name] = self._found[name] = module
        vars(self).pop(name, None)

    register_module = add_module

    @property
    def _modules(self) -> MutableMapping[str, "Module"]:
        return _Children(self)

    def __getattr__(self, name: str) -> Any:
        state = vars(self)
        if "_native" not in state:
            raise AttributeError(f"'{name}': {type(self).__name__} must call super().__init__()")
        if (child := state["_assigned"].get(name)) is not None:
            return child
        value = state["_native"].get(name, state["_tensors"], _MISSING)
        if value is _MISSING:
            return object.__getattribute__(self, name)  # Raises, or a property's own error does.
        if isinstance(value, Module):
            state["_found"][name] = value
        return value

    if not TYPE_CHECKING:  # A type checker would then allow any misspelt attribute.

        def __setattr__(self, name, value):
            if isinstance(value, Parameter):
                self.register_parameter(name, value)
            elif isinstance(value, Module):
                self.add_module(name, value)
            elif "_native" not in vars(self) or not self._set_part(name, value):
                object.__setattr__(self, name, value)

    def _set_part(self, name: str, value: Any) -> bool:
        if name == "forward":
            self._native.set_class(type(self).__name__, True)
        elif name in self._found:
            if value is not None:
                raise TypeError(f"'{name}' is a child; assign a module or None, or delete it first")
            delattr(self, name)
        return self._native.set(name, self._tensors, value)

    def __delattr__(self, name: str) -> None:
        if name in dict(self.named_children()) or name in self._found:
            self._native.remove_child(name)
            self._assigned.pop(name, None)
            del self._found[name]
        elif name in vars(self) or not self._native.set(name, self._tensors, None):
            object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        own = [*self._native.parameters(self._tensors), *self._native.buffers(self._tensors)]
        names = [*dict(own), *self._children(), *self._native.fields()]
        return sorted({*super().__dir__(), *(name for name in names if name.isidentifier())})

    # Listings.

    def _children(self) -> dict[str, "Module"]:
        found = vars(self)["_found"] = dict(self._native.child_modules())
        return found

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        """The modules directly below this one. A shared one comes once."""
        return _distinct(list(self._children().items()), set())

    def children(self) -> Iterator["Module"]:
        """The same without their names."""
        return (child for _, child in self.named_children())

    def named_modules(self, prefix: str = "") -> Iterator[tuple[str, "Module"]]:
        """This module and all below it, by dotted path. A shared one comes once."""
        seen, waiting = set(), [(prefix, self)]
        while waiting:
            path, module = waiting.pop()
            if id(module) not in seen:
                seen.add(id(module))
                yield path, module
                below = reversed(module._children().items())
                waiting += [(_join(path, name), child) for name, child in below]

    def modules(self) -> Iterator["Module"]:
        """The same without their paths."""
        return (module for _, module in self.named_modules())

    def _named_tensors(self, own: Any, prefix: str, recurse: bool) -> Iterator[tuple[str, Any]]:
        seen: set[int] = set()
        for path, module in self.named_modules(prefix) if recurse else [(prefix, self)]:
            for name, value in _distinct(own(module._native, module._tensors), seen, hash):
                yield _join(path, name), value

    def named_parameters(
        self, prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters by dotted path, with those of quantizers. A tied one comes once."""
        return self._named_tensors(Native.parameters, prefix, recurse)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The same without their paths."""
        return (value for _, value in self.named_parameters(recurse=recurse))

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        """The buffers by dotted path."""
        return self._named_tensors(Native.buffers, prefix, recurse)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The same without their paths."""
        return (value for _, value in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> "Module":
        """The module at a dotted path."""
        module = self
        for name in filter(None, target.split(".")):
            if name not in (children := module._children()):
                raise AttributeError(f"{type(module).__name__} has no child '{name}'")
            module = children[name]
        return module

    def get_parameter(self, target: str) -> Any:
        """The parameter or buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        return getattr(self.get_submodule(path), name)

    get_buffer = get_parameter

    def apply(self, fn: Callable[["Module"], object]) -> Self:
        """Calls `fn` on every module below this one, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Modes and state.

    @property
    def training(self) -> bool:
        """Whether the module is in training mode."""
        return self._native.training

    @training.setter
    def training(self, mode: bool) -> None:
        self._native.training = bool(mode)

    def train(self, mode: bool = True) -> Self:
        """Sets the mode of this module and all below it."""
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        self.train(False)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears the gradients of all parameters. They always become None."""
        self._native.zero_grad()

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freezes or thaws all parameters."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Converts the floats to a dtype. Make optimizers afterwards. The only device is 'cpu'."""
        for target in (*args, *kwargs.values()):
            if isinstance(target, dtype):
                self._native.to(target)
            elif not isinstance(target, memory_format | bool | None):
                device(target)
        return self

    def cpu(self) -> Self:
        """The module itself."""
        return self

    def float(self) -> Self:
        """The same as `to(float32)`."""
        return self.to(dtype.float32)

    def double(self) -> Self:
        """The same as `to(float64)`."""
        return self.to(dtype.float64)

    def state_dict(self) -> dict[str, Tensor]:
        """The parameters and buffers, on the model's own memory. A tied one comes once."""
        return _C.nn.state_dict(self)

    def load_state_dict(
        self, state_dict: Mapping[str, Data], strict: bool = True
    ) -> IncompatibleKeys:
        """Copies in tensors or arrays. If anything does not fit, nothing changes."""
        for name, value in state_dict.items():
            if not hasattr(value, "dtype"):
                raise TypeError(f"the state's '{name}' is a {type(value).__name__}, not a tensor")
        return IncompatibleKeys(*_C.nn.load_state_dict(self, state_dict, strict))

    def extra_repr(self) -> str:
        """The options to print within the module's brackets."""
        return self._native.extra_repr()

    def __repr__(self) -> str:
        name = self._native.type_name()
        lines = [f"({key}): {child!r}" for key, child in self._children().items()]
        body = "".join(f"\n  {line}" for text in lines for line in text.splitlines())
        return f"{name}({self.extra_repr()}{body}\n)" if lines else f"{name}({self.extra_repr()})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return _copying.deep_copy(self, memo)

    def __reduce__(self) -> tuple[Any, ...]:
        return _copying.reduce(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        _copying.restore(self, state)


class _Children(MutableMapping[str, Module]):
    """PyTorch's `_modules`, through which scripts replace layers."""

    def __init__(self, parent: Module) -> None:
        self._parent = parent

    def __getitem__(self, name: str) -> Module:
        return self._parent._assigned[name]

    def __setitem__(self, name: str, module: Module) -> None:
        self._parent.add_module(name, module)

    def __delitem__(self, name: str) -> None:
        delattr(self._parent, name)

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._parent._assigned))

    def __len__(self) -> int:
        return len(self._parent._assigned)


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _distinct(
    items: Sequence[tuple[str, Any]], seen: set[int], key: Callable[[Any], int] = id
) -> Iterator[tuple[str, Any]]:
    for name, value in items:
        if key(value) not in seen:
            seen.add(key(value))
            yield name, value
