"""`copy.deepcopy` and `pickle` for modules."""

import copy
from typing import TYPE_CHECKING, Any, TypeVar

from .._C.core import Tensor, get_rng_state, set_rng_state
from .._C.nn import Native

if TYPE_CHECKING:
    from .module import Module

M = TypeVar("M", bound="Module")

# Each copy of a module has its own, made from its own half in the library.
_OF_THE_NATIVE = ("_native", "_tensors", "_found", "_native_hooks")


def _attributes(module: "Module") -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if name not in _OF_THE_NATIVE}


def _own_tensors(module: "Module") -> dict[str, Tensor]:
    native, cache = module._native, module._tensors
    return dict([*native.parameters(cache), *native.buffers(cache)])


def deep_copy(module: M, memo: dict[int, Any]) -> M:
    """The library copies its half with all ties and hooks, and the Python half follows it."""
    modules: list[tuple[Module, Module]] = []
    tensors: list[tuple[Tensor, Tensor]] = []

    def follow(old: "Module", native: Native) -> "Module":
        if id(old) in memo:
            return memo[id(old)]  # type: ignore[no-any-return]
        new = memo[id(old)] = type(old).__new__(type(old))
        new._hold(native)
        new._native_hooks.update(old._native_hooks)
        modules.append((old, new))
        originals = _own_tensors(old)
        for name, copied in _own_tensors(new).items():
            if memo.setdefault(id(originals[name]), copied) is copied:
                tensors.append((originals[name], copied))
            new._native.set(name, new._tensors, memo[id(originals[name])])
        children = zip(old._children().items(), native.child_natives(), strict=True)
        for (name, child), child_native in children:
            was_copied = id(child) in memo
            new._found[name] = follow(child, child_native)
            if was_copied:  # Perhaps by itself, as an earlier item of the same list.
                native.set_child(name, new._found[name]._native)
        return new

    follow(module, module._native.clone())
    for old, new in modules:
        vars(new).update(copy.deepcopy(_attributes(old), memo))
    for original, copied in tensors:
        vars(copied).update(copy.deepcopy(vars(original), memo))
    return memo[id(module)]  # type: ignore[no-any-return]


def _state_of(module: "Module") -> dict[str, Any]:
    """A child that the layer's constructor makes is stored as its state alone."""
    children = module._children().items()
    return {
        "attributes": _attributes(module),
        "options": module._native.fields(),
        "tensors": dict.fromkeys(module._declared) | _own_tensors(module),
        "children": {name: x if x._construction else _state_of(x) for name, x in children},
        "hooks": {key: how for key, (_, *how) in module._native_hooks.items()},
        "training": module.training,
        "statistics_frozen": getattr(module, "statistics_frozen", False),
    }


def reduce(module: "Module") -> tuple[Any, ...]:
    """`_reducer` is set by a tool that has changed the module in ways that only it can repeat."""
    if (reducer := vars(module).get("_reducer")) is not None:
        return reducer(module)  # type: ignore[no-any-return]
    if module._construction is None or vars(module).get("_changed_by"):
        tool = vars(module).get("_changed_by", "the library")
        raise TypeError(
            f"cannot pickle a {type(module).__name__} that {tool} has made or changed; "
            "save its state_dict(), or use copy.deepcopy"
        )
    return _blank, (type(module), module._construction), _state_of(module)


def _blank(cls: type[M], construction: tuple[Any, ...]) -> M:
    module = cls.__new__(cls)
    rng_state = get_rng_state()  # A new layer draws weights.
    module._start(*construction)
    set_rng_state(rng_state)
    return module


def restore(module: "Module", state: dict[str, Any]) -> None:
    native = module._native
    vars(module).update(state["attributes"])
    for name, (how, *rules) in module._declared.items():
        getattr(native, how)(name, *rules)
    for name, value in (state["options"] | state["tensors"]).items():
        native.set(name, module._tensors, value)
    for name, child in state["children"].items():
        if isinstance(child, dict):
            restore(getattr(module, name), child)
        else:
            native.set_child(name, child._native)
    module._children()
    for key, (before, prepend) in state["hooks"].items():
        if key in module._hooks:
            module._add_hook(key, module._hooks[key], before, prepend)
    module.training = state["training"]
    if state["statistics_frozen"]:
        module.freeze_statistics()
    if "forward" in vars(module):
        native.set_class(type(module).__name__, True)
