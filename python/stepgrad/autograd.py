"""Switching gradients off, and writing gradients of your own."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, ParamSpec, TypeVar

from . import _C
from ._C.core import Tensor, is_grad_enabled, zeros

P = ParamSpec("P")
R = TypeVar("R")


class _GradMode:
    """A `with` block, or a decorator, in which this thread does or does not record a graph."""

    def __init__(self, mode: bool) -> None:
        self.mode = bool(mode)
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        self._outer.append(is_grad_enabled())
        _C.autograd.set_grad_enabled(self.mode)

    def __exit__(self, *exception: object) -> None:
        _C.autograd.set_grad_enabled(self._outer.pop())

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def decorated(*args: P.args, **kwargs: P.kwargs) -> R:
            with _GradMode(self.mode):
                return function(*args, **kwargs)

        return decorated


class no_grad(_GradMode):
    """`with no_grad():` or `@no_grad()`: ops record no graph."""

    def __init__(self) -> None:
        super().__init__(False)


class enable_grad(_GradMode):
    """Records a graph again, within `no_grad`."""

    def __init__(self) -> None:
        super().__init__(True)


class inference_mode(_GradMode):
    """The same as `no_grad`."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__(not mode)


class set_grad_enabled(_GradMode):
    """Takes effect at once. As a `with` block or a decorator, it lasts only for that."""

    def __init__(self, mode: bool) -> None:
        super().__init__(mode)
        super().__enter__()

    def __enter__(self) -> None:
        pass

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        self.__exit__()
        return super().__call__(function)


class FunctionCtx:
    """Carries values from a Function's `forward` to its `backward`, in any attribute."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._saved: list[_C.autograd.Saved | None] = []
        self._without_gradient: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors, and has `saved_tensors` refuse one that was overwritten meanwhile."""
        self._saved = [None if x is None else _C.autograd.Saved(x) for x in tensors]

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """Those given to `save_for_backward`."""
        return tuple(None if saved is None else saved.get() for saved in self._saved)

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        """These results get no gradient."""
        self._without_gradient = outputs


class Function:
    """An op with a gradient of your own. Define `forward` and `backward`, and call `apply`.

    `quant.prepare` and `quant.convert` see the ops that `forward` runs. Set `traced = False` if it
    does something else, such as calling NumPy: the model then trains, but does not convert.
    """

    traced: ClassVar[bool] = True

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        """Computes the result, without gradients."""
        raise NotImplementedError("a Function needs a static method forward(ctx, ...)")

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        """From a gradient for each result, gives one or None for each argument."""
        raise NotImplementedError("a Function needs a static method backward(ctx, grad)")

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Runs `forward`, and puts `backward` into the graph."""
        inputs = [x if isinstance(x, Tensor) else None for x in args]
        recording = is_grad_enabled()
        ctx = FunctionCtx(tuple(recording and x is not None and x.requires_grad for x in inputs))

        def run() -> Any:
            if not hasattr(cls, "setup_context"):
                return cls.forward(ctx, *args)
            cls.setup_context(ctx, args, output := cls.forward(*args))
            return output

        with no_grad():
            output = run() if cls.traced else _C.autograd.unobserved(run)
        outputs = output if isinstance(output, tuple) else (output,)
        kinds = [(x.shape, x.dtype) if isinstance(x, Tensor) else None for x in outputs]
        count = len(args)

        def backward(arrived: dict[int, Tensor]) -> list[Tensor | None]:
            grads = [
                arrived.pop(i) if i in arrived else kind and zeros(kind[0], dtype=kind[1])
                for i, kind in enumerate(kinds)
            ]
            result = cls.backward(ctx, *grads)
            results = list(result) if isinstance(result, tuple | list) else [result]
            if len(results) < count or any(extra is not None for extra in results[count:]):
                raise RuntimeError(
                    f"{cls.__name__}.backward gave {len(results)} gradients, expected {count}"
                )
            return results[:count]

        if len(outputs) == 1:
            sources, send = inputs, lambda _, grad: backward({0: grad})
        else:
            sources, send = _joined(cls.__name__, inputs, backward)

        def attach(index: int, x: Any) -> Any:
            if not isinstance(x, Tensor) or any(x is other for other in ctx._without_gradient):
                return x
            gradient = functools.partial(send, index)
            return _C.autograd.attach(cls.__name__, sources, x, cls.traced, gradient)

        attached = tuple(attach(index, x) for index, x in enumerate(outputs))
        return attached if isinstance(output, tuple) else attached[0]


def _joined(
    name: str, inputs: list[Tensor | None], backward: Callable[[dict[int, Tensor]], Any]
) -> tuple[list[Tensor | None], Callable[[int, Tensor], Any]]:
    """The inputs and the gradient for each of several results, so that `backward` runs once.

    A node has one result. So all results depend on one more node, which runs after them.
    """
    arrived: dict[int, Tensor] = {}

    @_GradMode(is_grad_enabled())  # `unobserved` would switch the graph off.
    def joint() -> Tensor:
        return _C.autograd.attach(name, inputs, zeros(()), False, lambda _: backward(arrived))

    def send(index: int, grad: Tensor) -> list[Tensor | None]:
        arrived[index] = grad
        return [*(None for _ in inputs), zeros(())]

    return [*inputs, _C.autograd.unobserved(joint)], send


def _only(tensors: Tensor | Sequence[Tensor]) -> Tensor:
    if isinstance(tensors, Tensor):
        return tensors
    if len(tensors) != 1:
        raise ValueError(f"grad: got {len(tensors)} outputs, expected one; add them up")
    return tensors[0]


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
) -> tuple[Any, ...]:
    """The gradients of one tensor for some leaves. No tensor's `grad` changes."""
    leaves = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    if create_graph:
        raise NotImplementedError("grad: got create_graph=True, but gradients are first order only")
    start = None if grad_outputs is None else _only(grad_outputs)
    grads = _C.autograd.gradients_of(_only(outputs), leaves, start, bool(retain_graph))
    if not allow_unused and any(each is None for each in grads):
        raise RuntimeError("grad: the output does not depend on an input; pass allow_unused=True")
    return tuple(grads)


def gradcheck(
    func: Callable[..., Tensor],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Compares gradients with finite differences, for the float64 inputs that require them."""
    args = [inputs] if isinstance(inputs, Tensor) else list(inputs)

    def call(tensors: Sequence[Tensor]) -> Tensor:
        given = iter(tensors)
        return func(*(next(given) if isinstance(x, Tensor) else x for x in args))

    tensors = [x for x in args if isinstance(x, Tensor)]
    return _C.autograd.gradcheck(call, tensors, eps, atol, rtol, raise_exception)
