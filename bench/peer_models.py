"""The models of examples/zoo in PyTorch, with quantizers where `quant::prepare` puts them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from peer_quantizers import Recipe
from torch import Tensor, nn
from torch.nn import functional as F

VOCABULARY, CONTEXT, WIDTH, HEADS, DEPTH = 96, 64, 128, 4, 4


class QuantizedLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.quantizer(self.weight), self.bias)


class QuantizedConv2d(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        return self._conv_forward(x, self.quantizer(self.weight), self.bias)


def weighted(q: Recipe, plain: Any, quantized: Any, *sizes: Any, **options: Any) -> nn.Module:
    """Without a quantizer, the layer is PyTorch's own, which its converters know."""
    if q.is_float:
        return plain(*sizes, **options)
    return q.quantized_layer(quantized, *sizes, **options)


def linear(q: Recipe, inputs: int, outputs: int) -> nn.Module:
    return weighted(q, nn.Linear, QuantizedLinear, inputs, outputs)


def conv(q: Recipe, inputs: int, outputs: int, kernel: Any, **options: Any) -> nn.Module:
    return weighted(q, nn.Conv2d, QuantizedConv2d, inputs, outputs, kernel, **options)


def conv_norm(
    q: Recipe, inputs: int, outputs: int, kernel: Any = 3, padding: Any = 1, **options: Any
) -> list[nn.Module]:
    layer = conv(q, inputs, outputs, kernel, padding=padding, bias=False, **options)
    return [layer, nn.BatchNorm2d(outputs)]


def relu(q: Recipe, *then: nn.Module) -> list[nn.Module]:
    return [nn.ReLU(inplace=True), *then, *q.activation(non_negative=True)]


def classifier(q: Recipe, channels: int, classes: int) -> list[nn.Module]:
    pooled = [nn.AdaptiveAvgPool2d(1), *q.activation(non_negative=True)]
    return [*pooled, nn.Flatten(), linear(q, channels, classes)]


def perceptron(q: Recipe, inputs: int, first: int, second: int, classes: int) -> nn.Module:
    hidden = [linear(q, inputs, first), *relu(q), linear(q, first, second), *relu(q)]
    return nn.Sequential(*q.input(), *hidden, linear(q, second, classes))


def cnn(q: Recipe) -> nn.Module:
    layers = q.input()
    for inputs, outputs in ((1, 32), (32, 64)):
        layers += [*conv_norm(q, inputs, outputs), *relu(q, nn.MaxPool2d(2))]
    return nn.Sequential(*layers, nn.Flatten(), linear(q, 3136, 128), *relu(q), linear(q, 128, 10))


class ResidualBlock(nn.Module):
    def __init__(self, q: Recipe, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        first = [*conv_norm(q, inputs, outputs, stride=stride), *relu(q)]
        self.change = nn.Sequential(*first, *conv_norm(q, outputs, outputs), *q.activation())
        self.skip = nn.Sequential()
        if inputs != outputs:
            self.skip.extend([conv(q, inputs, outputs, 1, stride=stride), *q.activation()])
        self.finish = nn.Sequential(*relu(q))

    def forward(self, x: Tensor) -> Tensor:
        return self.finish(self.change(x) + self.skip(x))


def resnet8(q: Recipe) -> nn.Module:
    blocks = [ResidualBlock(q, *sizes) for sizes in ((16, 16, 1), (16, 32, 2), (32, 64, 2))]
    return nn.Sequential(
        *q.input(), *conv_norm(q, 3, 16), *relu(q), *blocks, *classifier(q, 64, 10)
    )


def dscnn(q: Recipe) -> nn.Module:
    layers = [*q.input(), *conv_norm(q, 1, 64, (10, 4), padding=(5, 1), stride=2), *relu(q)]
    for _ in range(4):
        layers += [*conv_norm(q, 64, 64, groups=64), *relu(q)]
        layers += [*conv_norm(q, 64, 64, 1, padding=0), *relu(q)]
    return nn.Sequential(*layers, *classifier(q, 64, 12))


def projection(q: Recipe, inputs: int, outputs: int) -> list[nn.Module]:
    return [*q.activation(), linear(q, inputs, outputs)]


class TransformerBlock(nn.Module):
    def __init__(self, q: Recipe) -> None:
        super().__init__()
        self.in_proj = nn.Sequential(nn.LayerNorm(WIDTH), *projection(q, WIDTH, 3 * WIDTH))
        self.out_proj = nn.Sequential(*projection(q, WIDTH, WIDTH))
        up, down = projection(q, WIDTH, 4 * WIDTH), projection(q, 4 * WIDTH, WIDTH)
        self.feed_forward = nn.Sequential(nn.LayerNorm(WIDTH), *up, nn.GELU(), *down)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.in_proj(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        heads = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.out_proj(heads.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class Gpt(nn.Module):
    def __init__(self, q: Recipe) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        blocks = [TransformerBlock(q) for _ in range(DEPTH)]
        self.body = nn.Sequential(*blocks, nn.LayerNorm(WIDTH), *projection(q, WIDTH, VOCABULARY))

    def forward(self, x: Tensor) -> Tensor:
        """One row of scores for each token."""
        return self.body(self.tokens(x) + self.positions.weight).flatten(0, 1)


@dataclass(frozen=True)
class Workload:
    layers: Callable[[Recipe], nn.Module]
    batch_size: int
    example_shape: tuple[int, ...]
    classes: int
    parameters: int
    takes_tokens: bool = False

    def make_model(self, recipe: Recipe) -> nn.Module:
        found = sum(p.numel() for p in self.layers(Recipe("float")).parameters())
        assert found == self.parameters, f"{found} parameters, expected {self.parameters}"
        return self.layers(recipe).to(memory_format=torch.channels_last)

    def random_batch(self, size: int) -> tuple[Tensor, Tensor]:
        shape = (size, *self.example_shape)
        if self.takes_tokens:
            return torch.randint(self.classes, shape), torch.randint(self.classes, shape).flatten()
        x = torch.randn(shape)
        if x.dim() == 4:
            x = x.to(memory_format=torch.channels_last)
        return x, torch.randint(self.classes, (size,))


WORKLOADS = {
    "spiral": Workload(lambda q: perceptron(q, 2, 32, 32, 3), 32, (2,), 3, 1_251),
    "mlp": Workload(lambda q: perceptron(q, 784, 256, 128, 10), 128, (784,), 10, 235_146),
    "cnn": Workload(cnn, 64, (1, 28, 28), 10, 421_738),
    "resnet8": Workload(resnet8, 32, (3, 32, 32), 10, 77_946),
    "dscnn": Workload(dscnn, 64, (1, 49, 10), 12, 23_180),
    "gpt": Workload(Gpt, 16, (CONTEXT,), VOCABULARY, 826_208, takes_tokens=True),
}
