"""Modules that hold others in a row or by name.

`quant.prepare` adds its quantizers to them as children. Those are not among their items.
"""

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from .._C.core import Parameter, Tensor
from .module import Module

__all__ = ["ModuleDict", "ModuleList", "ParameterList", "Sequential"]


class ModuleList(Module):
    """Modules in a row, named "0", "1" and so on."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(modules or ())

    def append(self, module: Module) -> Self:
        """Adds a module at the end."""
        self.add_module(str(len(self)), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Adds several."""
        for module in list(modules):
            self.append(module)
        return self

    __iadd__ = extend

    def insert(self, index: int, module: Module) -> Self:
        """Adds a module before a position, and numbers all anew."""
        row = list(self)
        row.insert(index, module)
        return self._renumber(row)

    def __delitem__(self, index: int | slice) -> None:
        row = list(self)
        del row[index]
        self._renumber(row)

    def _renumber(self, row: list[Module]) -> Self:
        self._modules.clear()
        return self.extend(row)

    def __getitem__(self, index: int | slice) -> Any:
        return ModuleList(list(self)[index]) if isinstance(index, slice) else list(self)[index]

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(list(self._assigned)[index], module)

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._assigned.values()))

    def __len__(self) -> int:
        return len(self._assigned)


class Sequential(ModuleList):
    """Feeds each module's output to the next. It takes modules, or one dict of them by name."""

    def __init__(self, *modules: Any) -> None:
        by_name = len(modules) == 1 and isinstance(modules[0], Mapping)
        super().__init__(() if by_name else modules)
        if by_name:
            self._modules.update(modules[0])

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(list(self._assigned.items())[index]))
        return super().__getitem__(index)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleDict(Module):
    """Modules by name."""

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] = ()) -> None:
        super().__init__()
        self.update(modules)

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        """Adds or replaces modules."""
        self._modules.update(modules)

    def keys(self) -> KeysView[str]:
        """The names."""
        return self._modules.keys()

    def values(self) -> ValuesView[Module]:
        """The modules."""
        return self._modules.values()

    def items(self) -> ItemsView[str, Module]:
        """The names with their modules."""
        return self._modules.items()

    def __getitem__(self, name: str) -> Any:
        return self._assigned[name]

    def __setitem__(self, name: str, module: Module) -> None:
        self.add_module(name, module)

    def __delitem__(self, name: str) -> None:
        delattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __len__(self) -> int:
        return len(self._assigned)


class ParameterList(Module):
    """Parameters in a row, named "0", "1" and so on."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        for value in values or ():
            self.append(value)

    def append(self, value: Tensor) -> Self:
        """Adds a parameter at the end."""
        parameter = value if isinstance(value, Parameter) else Parameter(value)
        self.register_parameter(str(len(self)), parameter)
        return self

    def __getitem__(self, index: int) -> Any:
        return getattr(self, list(self._declared)[index])

    def __len__(self) -> int:
        return len(self._declared)
