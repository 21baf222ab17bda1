"""Optimizers. `param_groups` is a list of dicts, whose `lr` and `weight_decay` may be changed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from .._C import training
from .._C.core import Tensor
from ..autograd import enable_grad

Params: TypeAlias = Iterable[Tensor] | Iterable[dict[str, Any]]


class Optimizer:
    """The base class. One of your own overrides `step`, and keeps what it needs in `state`."""

    _is_written_in_python = True

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes a list of tensors, or of dicts; got one tensor")
        self.defaults = defaults
        self.param_groups: list[dict[str, Any]] = []
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        groups: list[Any] = list(params)
        for group in groups if groups and isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def _make_native(self, params: list[Tensor], lr: float, decay: float) -> training.Optimizer:
        """For a class written in Python, it holds the rates for schedules, and never steps."""
        return training.sgd(params, lr, decay, 0, 0, False)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds parameters, under "params", perhaps with their own "lr" and "weight_decay"."""
        params = param_group["params"]
        params = [params] if isinstance(params, Tensor) else list(params)
        if not all(isinstance(parameter, Tensor) for parameter in params):
            raise TypeError("an optimizer takes stepgrad tensors, as from model.parameters()")
        group = self.defaults | param_group | {"params": params}
        settings = self._settings_of(group)
        if self.param_groups:
            self._native.add_param_group(params, *settings)
        else:
            self._native: training.Optimizer = self._make_native(params, *settings)
        self.param_groups.append(group)

    def _settings_of(self, group: dict[str, Any]) -> tuple[float, float]:
        if not self._is_written_in_python:
            for name, value in self.defaults.items():
                if group[name] != value and name not in ("lr", "weight_decay"):
                    raise ValueError(
                        f"a group has {name}={group[name]}, but the optimizer was made with "
                        f"{value}; only lr and weight_decay can differ, so use another optimizer"
                    )
        return float(group.get("lr", 0)), float(group.get("weight_decay", 0))

    def _push_settings(self) -> None:
        self._native.settings = [self._settings_of(group) for group in self.param_groups]

    def _pull_settings(self) -> None:
        for group, (lr, decay) in zip(self.param_groups, self._native.settings, strict=True):
            group.update(lr=lr, weight_decay=decay)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears the gradients. They always become None."""
        self._native.zero_grad()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Moves each parameter that has a gradient. It returns what `closure` does."""
        if self._is_written_in_python:
            raise NotImplementedError(f"{type(self).__name__} must override step")
        loss = None if closure is None else enable_grad()(closure)()
        self._push_settings()
        self._native.step()
        return loss

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def state_dict(self) -> dict[str, Any]:
        """The rates and moments by name, on the optimizer's own memory."""
        self._push_settings()
        state: dict[str, Any] = self._native.state_dict()
        if self._is_written_in_python:
            state["python"] = [self.state[parameter] for parameter in self._parameters()]
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes the state of an optimizer that was made in the same way."""
        state = dict(state_dict)
        own = state.pop("python", ())
        self._native.load_state_dict(state)
        self._pull_settings()
        self.state.update(zip(self._parameters(), map(dict, own), strict=False))

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value}" for name, value in self.defaults.items())
        return f"{type(self).__name__}({options})"

    def __reduce__(self) -> tuple[Any, ...]:
        attributes = {name: value for name, value in vars(self).items() if name != "_native"}
        return object.__new__, (type(self),), (attributes, self.state_dict())

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        attributes, saved = state
        vars(self).update(attributes)
        Optimizer.__init__(self, self.param_groups, self.defaults)
        self.load_state_dict(saved)


class SGD(Optimizer):
    """Stochastic gradient descent, with momentum if asked."""

    _is_written_in_python = False

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        shared = {"momentum": momentum, "dampening": dampening, "nesterov": nesterov}
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, **shared})

    def _make_native(self, params: list[Tensor], lr: float, decay: float) -> training.Optimizer:
        shared = (self.defaults[name] for name in ("momentum", "dampening", "nesterov"))
        return training.sgd(params, lr, decay, *shared)


class Adam(Optimizer):
    """Kingma and Ba, 2015. Weight decay is added to the gradient."""

    _is_written_in_python = False
    _decoupled = False

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
    ) -> None:
        shared = {"betas": betas, "eps": eps, "amsgrad": amsgrad}
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, **shared})

    def _make_native(self, params: list[Tensor], lr: float, decay: float) -> training.Optimizer:
        betas, eps, amsgrad = (self.defaults[name] for name in ("betas", "eps", "amsgrad"))
        return training.adam(params, lr, decay, betas, eps, amsgrad, self._decoupled)


class AdamW(Adam):
    """Loshchilov and Hutter, 2019. Weight decay shrinks the parameter directly."""

    _decoupled = True

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad)
