"""The cases of the sweep: for each public name, its tensors and its integer arguments.

sweep/*.cpp and sweep_peer.py each say how to make the call. "pad/reflect" is a variant of `pad`.
"""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial

from sweep_shapes import KINDS, Draw, Input, Shape
from workers import Json

Arguments = tuple[list[Input], list[int]]
Family = Callable[[Draw], Arguments]
POSITIVE, PROBABILITY = (0.1, 2.0), (0.01, 0.99)


def unary(d: Draw, span: tuple[float, float] = (-2, 2), grad: bool = True) -> Arguments:
    return [d.tensor(d.shape(), span, grad=grad)], []


def masks(d: Draw) -> Arguments:
    shape = d.shape()
    return [d.tensor(shape, values="mask")], [d.axis(shape)]


def binary(
    d: Draw, span: tuple[float, float] = (-2, 2), values: str = "real", grad: bool = True
) -> Arguments:
    shape = d.shape()
    return [d.tensor(s, span, values, grad) for s in (shape, d.partner(shape))], []


def choice(d: Draw, operands: int) -> Arguments:
    shape = d.shape()
    tensors = [d.tensor(shape) for _ in range(operands)]
    return [*tensors, d.tensor(d.partner(shape), values="mask")], []


def along(d: Draw, share: float = 1, span: tuple[float, float] = (-2, 2)) -> Arguments:
    """The integers are an axis and its size."""
    shape = d.shape(share=share)
    axis = d.axis(shape)
    return [d.tensor(shape, span)], [axis, shape[axis]]


def pair_along(d: Draw) -> Arguments:
    shape = d.shape(share=0.5)
    return [d.tensor(shape), d.tensor(shape)], [d.axis(shape)]


def lookup(d: Draw, each_element: bool) -> Arguments:
    shape = d.shape(share=0.5)
    axis = d.axis(shape)
    return [d.tensor(shape), d.indices(shape if each_element else [shape[axis]], shape[axis])], [
        axis
    ]


def embedding(d: Draw) -> Arguments:
    count, width = d.shape(2)
    rows = d.choice([96, 1000])
    return [d.indices([count], rows), d.tensor([rows, width])], [rows, width]


def one_hot(d: Draw) -> Arguments:
    count, classes = d.shape(2, 0.5)
    return [d.indices([count], classes)], [classes]


def sizes(d: Draw, rank: int = 0, share: float = 1) -> Arguments:
    return [], d.shape(rank, share)


def smaller_shape(d: Draw) -> Arguments:
    shape = d.shape()
    return [d.tensor(shape)], [size if axis == 1 else 1 for axis, size in enumerate(shape)]


def ranked(d: Draw, rank: int) -> Arguments:
    return [d.tensor(d.shape(rank))], []


def linear(d: Draw) -> Arguments:
    rows, inputs = d.shape(2, 0.25)
    outputs = d.channels() * (4 if d.kind == "large" else 1)
    return [d.tensor([rows, inputs]), d.weight(outputs, inputs), d.weight(outputs)], [
        inputs,
        outputs,
    ]


def matmul(d: Draw, batched: bool) -> Arguments:
    left = d.shape(3 if batched else 2, 0.25)
    batch = [1 if d.kind == "broadcast" else size for size in left[:-2]]
    return [d.tensor(left), d.tensor([*batch, left[-1], min(d.channels(), 100)])], []


def attention(d: Draw, layer: bool) -> Arguments:
    batch, time, width = {
        "small": (2, d.randint(4, 12), 8),
        "odd": (d.choice([1, 7]), d.choice([17, 100]), d.choice([3, 17])),
    }.get(d.kind, (8, d.choice([64, 128]), 32))
    if layer:
        return [d.tensor([batch, time, 4 * width])], [4 * width, 4]
    return [d.tensor([batch, 4, time, width]) for _ in range(3)], []


def convolution(d: Draw, axes: int, transposed: bool = False, depthwise: bool = False) -> Arguments:
    """The integers are input and output channels, kernel size, stride, padding and groups."""
    shape = d.shape(axes + 2, 1 if depthwise else 2**-axes / 2)
    inputs = shape[1]
    outputs = inputs if depthwise else min(d.channels(), 17 if inputs > 100 or axes > 2 else 100)
    groups = inputs if depthwise else 1
    kernel, stride = (3, 1) if depthwise else d.choice([(3, 1), (3, 1), (3, 2), (1, 1)])
    channels = [inputs, outputs] if transposed else [outputs, inputs // groups]
    tensors = [d.image(shape), d.weight(*channels, *[kernel] * axes), d.weight(outputs)]
    return tensors, [inputs, outputs, kernel, stride, kernel // 2, groups]


def pooling(d: Draw, axes: int, adaptive: bool) -> Arguments:
    """The integers are an output size, or kernel size, stride and padding."""
    options = d.choice([[1], [3]] if adaptive else [[2, 2, 0], [3, 2, 1]])
    return [d.image(d.shape(axes + 2, 0.5))], options


def channel_norm(d: Draw, rank: int = 4) -> Arguments:
    """The integers are channels and groups."""
    shape = d.shape(rank)
    channels = shape[1]
    statistics = [d.weight(channels, span=POSITIVE, grad=False) for _ in range(2)]
    groups = next(n for n in (8, 4, 1) if channels % n == 0)
    return [d.image(shape), d.weight(channels), d.weight(channels), *statistics], [channels, groups]


def row_norm(d: Draw) -> Arguments:
    shape = d.shape(d.choice([2, 3]))
    return [d.tensor(shape), d.weight(shape[-1]), d.weight(shape[-1])], [shape[-1]]


def classes(d: Draw, ranks: tuple[int, ...] = (2, 2, 4)) -> Arguments:
    shape = d.shape(d.choice(ranks))
    return [d.tensor(shape), d.indices([shape[0], *shape[2:]], shape[1])], []


def with_target(d: Draw, span: tuple[float, float] = (-2, 2), values: str = "real") -> Arguments:
    shape = d.shape()
    return [d.tensor(shape, span), d.tensor(shape, PROBABILITY, values, grad=False)], []


def parameters(d: Draw) -> Arguments:
    shapes: list[Shape] = [d.shape(share=0.25) for _ in range(4)]
    return [*map(d.tensor, shapes), *(d.weight(shape[1]) for shape in shapes)], []


def observed(d: Draw, share: float = 1) -> Arguments:
    """The other tensors are a scale and a zero point for each channel; the integer counts those."""
    shape = d.shape(share=share)
    grid = [d.weight(shape[1], span=(0.01, 0.02)), d.weight(shape[1], span=(100, 150))]
    return [d.tensor(shape), *grid], [shape[1]]


def names(text: str, family: Family) -> dict[str, Family]:
    return dict.fromkeys(text.split(), family)


def spatial_families(axes: int) -> dict[str, Family]:
    texts: dict[str, Family] = {
        "conv# Conv#": partial(convolution, axes=axes),
        "conv_transpose# ConvTranspose#": partial(convolution, axes=axes, transposed=True),
        "max_pool# avg_pool# MaxPool# AvgPool#": partial(pooling, axes=axes, adaptive=False),
        "adaptive_max_pool# adaptive_avg_pool# AdaptiveMaxPool# AdaptiveAvgPool#": partial(
            pooling, axes=axes, adaptive=True
        ),
        "BatchNorm# InstanceNorm#": partial(channel_norm, rank=axes + 2),
    }
    return {n: f for text, f in texts.items() for n in text.replace("#", f"{axes}d").split()}


BROADCASTING: dict[str, Family] = {
    **names("add sub mul maximum minimum clamp/tensor", binary),
    **names("div pow", partial(binary, span=POSITIVE)),
    **names("eq ne lt le gt ge", partial(binary, grad=False)),
    **names("add_ sub_ copy_", partial(binary, grad=False)),
    **names("mul_ div_", partial(binary, span=(1, 1), grad=False)),  # Repeated, so by 1.
    **names("logical_and logical_or logical_xor", partial(binary, values="mask")),
    "where": partial(choice, operands=2),
    "masked_fill": partial(choice, operands=1),
    "matmul/batched": partial(matmul, batched=True),
}
FAMILIES: dict[str, Family] = {
    **BROADCASTING,
    **names("neg abs sign square floor ceil round trunc exp sin cos erf tanh sigmoid silu", unary),
    **names("gelu gelu/tanh leaky_relu softplus relu relu6 hardtanh clamp dropout", unary),
    **names("mul/number pow/2 sum/all mean/all amax/all norm/all argmax/all", unary),
    **names("ReLU ReLU6 Sigmoid Tanh SiLU GELU LeakyReLU Hardtanh Dropout Identity Flatten", unary),
    **names("clone contiguous to/float64 reshape flatten unsqueeze squeeze expand", unary),
    **names("transpose permute tril triu pad", unary),
    **names("sqrt rsqrt reciprocal log log1p log2", partial(unary, span=POSITIVE)),
    **names("isnan isfinite to/uint8 fill_ zero_", partial(unary, span=POSITIVE, grad=False)),
    **names("full_like zeros_like ones_like rand_like randn_like", partial(unary, grad=False)),
    **names("uniform_ normal_ bernoulli", partial(unary, span=PROBABILITY, grad=False)),
    **names("equal allclose", partial(unary, grad=False)),
    **names("logical_not any all", masks),
    **names("sum mean amax amin logsumexp norm var stddev argmax argmin max min cumsum", along),
    **names("softmax log_softmax Softmax LogSoftmax roll flip", along),
    **names("slice narrow select split split_with_sizes chunk", along),
    **names("sort argsort topk", partial(along, share=0.125)),
    "prod": partial(along, span=(0.99, 1.01)),
    "sum_to": smaller_shape,
    **names("cat stack straight_through", pair_along),
    **names("pad/reflect pad/replicate pad/circular", partial(ranked, rank=4)),
    "t": partial(ranked, rank=2),
    "gather": partial(lookup, each_element=True),
    "index_select": partial(lookup, each_element=False),
    **names("embedding Embedding", embedding),
    "one_hot": one_hot,
    **names("linear Linear", linear),
    "matmul": partial(matmul, batched=False),
    "scaled_dot_product_attention": partial(attention, layer=False),
    "MultiheadAttention": partial(attention, layer=True),
    **spatial_families(1),
    **spatial_families(2),
    **spatial_families(3),
    "conv2d/depthwise": partial(convolution, axes=2, depthwise=True),
    **names("batch_norm batch_norm/eval group_norm instance_norm GroupNorm", channel_norm),
    **names("layer_norm rms_norm LayerNorm RMSNorm", row_norm),
    **names("cross_entropy nll_loss", classes),
    "multi_margin_loss": partial(classes, ranks=(2,)),
    **names(
        "distillation_loss mse_loss l1_loss binary_cross_entropy_with_logits kl_div", with_target
    ),
    "binary_cross_entropy": partial(with_target, span=PROBABILITY),
    **names("hinge_loss hinge_embedding_loss", partial(with_target, values="sign")),
    **names("SGD SGD/momentum Adam AdamW clip_grad_norm_ clip_grad_value_", parameters),
    **names("quantize dequantize fake_quantize fake_quantize/channels", observed),
    **names("FakeQuantize LearnableFakeQuantize DynamicFakeQuantize", observed),
    **names("FixedQParamsFakeQuantize FixedQParamsObserver", observed),
    **names("MinMaxObserver MinMaxObserver/channels MovingAverageMinMaxObserver", observed),
    **names("HistogramObserver PercentileObserver", partial(observed, share=0.25)),
    "MseObserver": partial(observed, share=0.05),
}
CREATING: dict[str, Family] = {
    **names("full zeros ones rand randn randint arange linspace", sizes),
    "eye": partial(sizes, rank=2),
    "randperm": partial(sizes, share=0.125),
}


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    inputs: list[Input]
    integers: list[int]

    def request(self) -> Json:
        return asdict(self)

    def __str__(self) -> str:
        words = [self.name, self.kind, *self.inputs[:2], *filter(None, [self.integers])]
        return " ".join(map(str, words))


def draw_cases(seed: int) -> Iterator[Case]:
    for name, family in (FAMILIES | CREATING).items():
        for kind in KINDS[: 5 if name in BROADCASTING else 3 if name in CREATING else 4]:
            yield Case(name, kind, *family(Draw(f"{seed} {name} {kind}")))
