"""How a module's parameters, buffers and children, which the library holds, become attributes."""

from collections.abc import Iterator, MutableMapping
from typing import TYPE_CHECKING, Any

from .._C.core import Parameter, Tensor
from .._C.nn import Native
from .._typing import Data
from ._calls import Calls

if TYPE_CHECKING:
    from .module import Module

_MISSING = object()


class Parts(Calls):
    """The registering, reading and replacing of the parts of `Module`."""

    _tensors: dict[str, Tensor]  # The Python objects of the parameters and buffers.
    _declared: dict[str, tuple[Any, ...]]  # How those were registered.
    _assigned: dict[str, "Module"]  # The children that were assigned in Python.
    _found: dict[str, "Module"]  # All children when last listed, with those the library added.

    def _hold(self, native: Native) -> None:
        vars(self).update(_tensors={}, _declared={}, _assigned={}, _found={})
        super()._hold(native)

    def register_parameter(
        self,
        name: str,
        param: Parameter | None,
        *,
        weight_decay: bool = True,
        max_relative_step: float = 0,
    ) -> None:
        """Adds a parameter. The options are rules that SGD, Adam and AdamW obey.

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
        if not isinstance(module, Parts):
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
        if isinstance(value, Parts):
            state["_found"][name] = value
        return value

    if not TYPE_CHECKING:  # A type checker would then allow any misspelt attribute.

        def __setattr__(self, name, value):
            if isinstance(value, Parameter):
                self.register_parameter(name, value)
            elif isinstance(value, Parts):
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
        if name in self._children():
            self._native.remove_child(name)
            self._assigned.pop(name, None)
            del self._found[name]
        elif name in vars(self) or not self._native.set(name, self._tensors, None):
            object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        own = [*self._native.parameters(self._tensors), *self._native.buffers(self._tensors)]
        names = [*dict(own), *self._children(), *self._native.fields()]
        return sorted({*super().__dir__(), *(name for name in names if name.isidentifier())})

    def _children(self) -> dict[str, "Module"]:
        found = vars(self)["_found"] = dict(self._native.child_modules())
        return found


class _Children(MutableMapping[str, "Module"]):
    """PyTorch's `_modules`, through which scripts replace layers."""

    def __init__(self, parent: Parts) -> None:
        self._parent = parent

    def __getitem__(self, name: str) -> "Module":
        return self._parent._assigned[name]

    def __setitem__(self, name: str, module: "Module") -> None:
        self._parent.add_module(name, module)

    def __delitem__(self, name: str) -> None:
        delattr(self._parent, name)

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._parent._assigned))

    def __len__(self) -> int:
        return len(self._parent._assigned)
