"""`spiral`, `mlp` and `cnn` in JAX, with the whole step jitted. Compare peer_models.py."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

Array = Any
AVERAGING, SMALLEST_SCALE, BATCH_COUNT = 0.01, 1e-8, 16


def round_through(x: Array) -> Array:
    return x + lax.stop_gradient(jnp.round(x) - x)


@dataclass
class Pass:
    """One forward pass. It takes parameters and state in order; the first pass makes them."""

    mode: str
    parameters: list[Array] = field(default_factory=list)
    state: list[Array] = field(default_factory=list)
    new_state: list[Array] = field(default_factory=list)
    taken: int = 0

    def parameter(self, initial: Callable[[], Array]) -> Array:
        if self.taken == len(self.parameters):
            self.parameters.append(initial())
        self.taken += 1
        return self.parameters[self.taken - 1]

    def average(self, latest: Array, share: float) -> Array:
        latest = lax.stop_gradient(latest)
        before = self.state[len(self.new_state)] if self.state else latest
        self.new_state.append(before + share * (latest - before))
        return self.new_state[-1]

    def quantize(self, x: Array, low: int, high: int, learn_zero_point: bool = False) -> Array:
        """A signed grid is symmetric, with a scale for each index of the last axis."""
        if self.mode == "float":
            return x
        values = lax.stop_gradient(x)

        def fit() -> tuple[Array, Array]:
            if low < 0:
                largest = jnp.abs(values).max(tuple(range(x.ndim - 1)))
                return jnp.maximum(2 * largest / (high - low), SMALLEST_SCALE), 0.0
            bounds = jnp.stack([jnp.minimum(values.min(), 0), jnp.maximum(values.max(), 0)])
            smallest, largest = self.average(bounds, AVERAGING) if self.mode == "w8a8" else bounds
            scale = jnp.maximum((largest - smallest) / high, SMALLEST_SCALE)
            return scale, jnp.round(-smallest / scale)

        if self.mode == "w8a8":
            scale, zero = fit()
        else:
            scale = jnp.maximum(self.parameter(lambda: fit()[0]), SMALLEST_SCALE)
            zero = round_through(self.parameter(lambda: fit()[1])) if learn_zero_point else 0.0
        codes = round_through(x * (1 / scale)) + zero
        inside = (codes >= low) & (codes <= high)
        clamped = jnp.where(inside, codes, lax.stop_gradient(jnp.clip(codes, low, high)))
        return (clamped - zero) * scale

    def weight(self, *shape: int) -> Array:
        bound = math.prod(shape[:-1]) ** -0.5
        key = jax.random.key(self.taken)
        values = self.parameter(lambda: jax.random.uniform(key, shape, "float32", -bound, bound))
        return self.quantize(values, *((-127, 127) if self.mode == "w8a8" else (-8, 7)))

    def activation(self, x: Array) -> Array:
        return self.quantize(x, 0, 255 if self.mode == "w8a8" else 15)

    def linear(self, x: Array, outputs: int) -> Array:
        return x @ self.weight(x.shape[-1], outputs) + self.parameter(lambda: jnp.zeros(outputs))

    def conv_block(self, x: Array, outputs: int) -> Array:
        weight = self.weight(3, 3, x.shape[-1], outputs)
        layout = ("NHWC", "HWIO", "NHWC")
        x = lax.conv_general_dilated(x, weight, (1, 1), "SAME", dimension_numbers=layout)
        mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
        self.average(jnp.stack([mean, variance]), 0.1)
        slope = self.parameter(lambda: jnp.ones(outputs)) * lax.rsqrt(variance + 1e-5)
        x = jax.nn.relu((x - mean) * slope + self.parameter(lambda: jnp.zeros(outputs)))
        batch, height, width, _ = x.shape
        return self.activation(x.reshape(batch, height // 2, 2, width // 2, 2, -1).max((2, 4)))

    def loss(self, model: "Model", x: Array, labels: Array) -> Array:
        x = self.quantize(x, 0, 255, learn_zero_point=True)
        for channels in model.channels:
            x = self.conv_block(x, channels)
        x = x.reshape(len(x), -1)
        for width in model.hidden:
            x = self.activation(jax.nn.relu(self.linear(x, width)))
        scores = jax.nn.log_softmax(self.linear(x, model.classes))
        return -(scores * jax.nn.one_hot(labels, model.classes)).sum() / len(labels)


@dataclass(frozen=True)
class Model:
    batch_shape: tuple[int, ...]
    channels: tuple[int, ...]
    hidden: tuple[int, ...]
    classes: int


MODELS = {
    "spiral": Model((32, 2), (), (32, 32), 3),
    "mlp": Model((128, 784), (), (256, 128), 10),
    "cnn": Model((64, 28, 28, 1), (32, 64), (128,), 10),
}


def adam(value: Array, grad: Array, mean: Array, square: Array, step: Array) -> tuple[Array, ...]:
    mean, square = 0.9 * mean + 0.1 * grad, 0.999 * square + 0.001 * grad * grad
    spread = jnp.sqrt(square) * lax.rsqrt(1 - 0.999**step) + 1e-8
    return value - 1e-3 / (1 - 0.9**step) * mean / spread, mean, square


def training_step(name: str, mode: str) -> Callable[[], object]:
    model = MODELS[name]
    batches = itertools.cycle(
        [
            (
                jax.random.normal(key, model.batch_shape),
                jax.random.randint(key, model.batch_shape[:1], 0, model.classes),
            )
            for key in jax.random.split(jax.random.key(0), BATCH_COUNT)
        ]
    )

    def start(x: Array, labels: Array) -> Any:
        first = Pass(mode)
        first.loss(model, x, labels)
        zeros = [jnp.zeros_like(p) for p in first.parameters]
        return first.parameters, zeros, zeros, first.new_state, jnp.zeros(())

    def loss(parameters: list[Array], state: list[Array], x: Array, labels: Array) -> Any:
        forward = Pass(mode, parameters, state)
        return forward.loss(model, x, labels), forward.new_state

    def update(training: Any, x: Array, labels: Array) -> Any:
        parameters, means, squares, state, step = training
        (value, state), grads = jax.value_and_grad(loss, has_aux=True)(parameters, state, x, labels)
        moved = map(adam, parameters, grads, means, squares, itertools.repeat(step + 1))
        return (*map(list, zip(*moved, strict=True)), state, step + 1), value

    training = jax.tree.map(jnp.copy, jax.jit(start)(*next(batches)))
    jitted = jax.jit(update, donate_argnums=0)

    def step() -> Array:
        nonlocal training
        training, value = jitted(training, *next(batches))
        return value.block_until_ready()

    return step
