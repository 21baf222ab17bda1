"""The base class of layers and models."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from .. import _C
from .._C.core import Parameter, Tensor, dtype, memory_format
from .._C.nn import Native
from .._typing import Data
from ..cuda import device
from . import _copying
from ._calls import Calls
from ._parts import Parts

__all__ = ["IncompatibleKeys", "Module"]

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


class Module(Parts):
    """A layer or a model. Assign its parts in `__init__`, and write `forward`, as in PyTorch."""

    _construction: tuple[Any, ...] | None = None  # The function and arguments that made `_native`.
    _changed_by: str  # Set by a tool whose hooks a pickle would lose.

    def __init__(self) -> None:
        self._start(_C.nn.module)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("stepgrad."):
            classes_by_name.setdefault(cls.__name__, cls)

    def _start(self, make: Callable[..., Native], *args: Any) -> None:
        self._hold(make(*args))
        self._construction = (make, *args)
        self._native.set_class(type(self).__name__, type(self).forward is not Calls.forward)
        self._adopt_parts()

    def _adopt_parts(self) -> None:
        for _ in self.modules():
            pass

    # Listings.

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


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _distinct(
    items: Sequence[tuple[str, Any]], seen: set[int], key: Callable[[Any], int] = id
) -> Iterator[tuple[str, Any]]:
    for name, value in items:
        if key(value) not in seen:
            seen.add(key(value))
            yield name, value
