"""Schedules. They do not chain: each takes `warmup_steps` instead, over which the rate climbs."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._C import training
from .._C.core import Tensor
from .optimizer import Optimizer


class LRScheduler:
    """Sets each group's rate to `curve(initial_lr, steps)`, when made and at every `step`."""

    def __init__(
        self, optimizer: Optimizer, curve: Callable[[float, int], float], *, warmup_steps: int = 0
    ) -> None:
        self.curve = curve
        schedule = weakref.proxy(self)  # The curve may refer to whatever holds this schedule.
        self._start(training.schedule, optimizer, lambda *at: schedule.curve(*at), warmup_steps)

    def _start(
        self, make: Callable[..., training.Schedule], optimizer: Optimizer, *args: Any
    ) -> None:
        self.optimizer = optimizer
        optimizer._push_settings()
        self._native = make(optimizer._native, *args)
        optimizer._pull_settings()

    def step(self) -> None:
        """Call it after the optimizer's step: once a batch or once an epoch."""
        self.optimizer._push_settings()
        self._native.step()
        self.optimizer._pull_settings()

    def get_last_lr(self) -> list[float]:
        """The present rate of each group."""
        return self._native.get_last_lr()

    @property
    def last_epoch(self) -> int:
        """The steps taken."""
        return int(self.state_dict()["last_epoch"])

    def state_dict(self) -> dict[str, Tensor]:
        """The position and the rates."""
        return self._native.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Load the optimizer's state as well."""
        self._native.load_state_dict(state_dict)


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, *, warmup_steps: int = 0
    ) -> None:
        self._start(training.step_lr, optimizer, step_size, gamma, warmup_steps)


class ExponentialLR(StepLR):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, *, warmup_steps: int = 0) -> None:
        super().__init__(optimizer, 1, gamma, warmup_steps=warmup_steps)


class CosineAnnealingLR(LRScheduler):
    """Half a cosine wave, which reaches `eta_min` after `T_max` steps."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0, *, warmup_steps: int = 0
    ) -> None:
        self._start(training.cosine_lr, optimizer, T_max, eta_min, warmup_steps)


class LinearLR(LRScheduler):
    """A straight line between two multiples of the rate, and then constant."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1,
        total_iters: int = 5,
    ) -> None:
        self._start(training.linear_lr, optimizer, start_factor, end_factor, total_iters)


class LambdaLR(LRScheduler):
    """The first rate times `lr_lambda(steps)`, with one function for all groups."""

    def __init__(
        self, optimizer: Optimizer, lr_lambda: Callable[[int], float], *, warmup_steps: int = 0
    ) -> None:
        if not callable(lr_lambda):
            raise TypeError("LambdaLR takes one function, which serves all groups")
        super().__init__(optimizer, lambda lr, at: lr * lr_lambda(at), warmup_steps=warmup_steps)


class MultiStepLR(LambdaLR):
    """Multiplies the rate by `gamma` at each of these steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        *,
        warmup_steps: int = 0,
    ) -> None:
        steps = list(milestones)
        super().__init__(
            optimizer, lambda at: gamma ** sum(at >= x for x in steps), warmup_steps=warmup_steps
        )
