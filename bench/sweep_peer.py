"""PyTorch's side of the sweep: a worker that does what sweep/main.cpp does."""

import math
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from sweep_shapes import POOL_SIZE
from torch import Tensor, nn
from torch.ao import quantization
from torch.ao.quantization._learnable_fake_quantize import _LearnableFakeQuantize
from torch.nn import functional as F
from workers import LEAST_RUNS, Json, serve

Call = Callable[[], Any]
Maker = Callable[[Any, Any], Call]  # From the tensors and the integers.
INPUT_SPACING = 100_003


def op(function: Callable[[Any, Any], Any]) -> Maker:
    return lambda x, n: partial(function, x, n)


def by_name(text: str, arguments: Callable[[Any, Any], Any]) -> dict[str, Maker]:
    """PyTorch's functions of these names."""

    def make(name: str, x: Any, n: Any) -> Call:
        function = getattr(torch, name, None) or getattr(F, name, None) or getattr(Tensor, name)
        if name.endswith("_") or "pool" in name or "loss" in name or name == "kl_div":
            function = getattr(F, name, None) or getattr(Tensor, name)
        return partial(function, *arguments(x, n))

    return {name: partial(make, name.split("/")[0]) for name in text.split()}


def spatial(text: str) -> str:
    return " ".join(text.replace("#", f"{axes}d") for axes in (1, 2, 3))


def module(make: Callable[[Any], Any]) -> Maker:
    return lambda x, n: partial(make(n), x[0])


def layers(text: str, arguments: Callable[[Any], Any]) -> dict[str, Maker]:
    def make(name: str, n: Any) -> Any:
        return getattr(nn, name)(*arguments(n))

    return {name: module(partial(make, name)) for name in text.split()}


def stepping(make: Callable[[Any], Call]) -> Maker:
    def with_gradients(x: Any, _: Any) -> Call:
        x = [p.detach().clone().requires_grad_() for p in x]  # Fused steps take no gaps.
        for p in x:
            p.grad = p.detach().clone()
        return make(x)

    return with_gradients


def observer(make: Callable[[], Any]) -> Maker:
    def observe(seeing: Any, x: Tensor) -> Any:
        seeing(x)
        return seeing.calculate_qparams()[0]

    return lambda x, _: partial(observe, make(), x[0])


def self_attention(x: Any, n: Any) -> Call:
    layer = nn.MultiheadAttention(*n, batch_first=True)
    return lambda: layer(x[0], x[0], x[0], need_weights=False)


def distillation(x: Any, _: Any) -> Tensor:
    terms = F.kl_div((x[0] / 2).log_softmax(1), (x[1] / 2).softmax(1), reduction="none")
    return terms.sum(1).mean() * 4


def learnable(_: Any) -> Any:
    layer = _LearnableFakeQuantize(quantization.MinMaxObserver, scale=0.02, zero_point=128.0)
    layer.enable_param_learning()
    return layer


def dynamic(x: Any, _: Any) -> Tensor:
    scale, zero_point = torch._choose_qparams_per_tensor(x[0].detach())
    return torch.fake_quantize_per_tensor_affine(x[0], scale, zero_point, 0, 255)


def percentile_scale(x: Any, _: Any) -> Tensor:
    """PyTorch has no such observer; topk is its quickest way to the tails."""
    values = x[0].detach().flatten()
    count = int(1e-4 * (len(values) - 1)) + 1
    return (values.topk(count)[0][-1] - values.topk(count, largest=False)[0][-1]) / 255


def mse_scale(x: Any, _: Any) -> Tensor:
    """Nor this one: the same search, with its fake quantization."""
    values = x[0].detach()
    low, high = (float(bound) for bound in values.aminmax())
    zero_point = round(-min(low, 0) / (max(high, 0) - min(low, 0)) * 255)

    def error(scale: float) -> float:
        rounded = torch.fake_quantize_per_tensor_affine(values, scale, zero_point, 0, 255)
        return float(F.mse_loss(rounded, values))

    return torch.tensor([min(((high - low) / 255 * 0.93**i for i in range(48)), key=error)])


MAKERS: dict[str, Maker] = {
    **by_name(
        "add sub mul div pow maximum minimum eq ne lt le gt ge add_ sub_ mul_ div_ copy_ zero_ "
        "logical_and logical_or logical_xor logical_not neg abs sign square floor ceil round trunc "
        "exp sin cos erf tanh sigmoid silu gelu leaky_relu softplus relu relu6 hardtanh sqrt rsqrt "
        "reciprocal log log1p log2 isnan isfinite zeros_like ones_like rand_like randn_like "
        "uniform_ normal_ bernoulli clone contiguous flatten squeeze t tril triu sum/all mean/all "
        "amax/all argmax/all matmul linear scaled_dot_product_attention cross_entropy nll_loss "
        "multi_margin_loss mse_loss l1_loss kl_div hinge_embedding_loss clamp/tensor",
        lambda x, n: x,
    ),
    **by_name(
        "sum mean prod amax amin any all logsumexp var argmax argmin max min cumsum softmax "
        "log_softmax sort argsort",
        lambda x, n: (x[0], n[0]),
    ),
    **by_name("fill_ full_like mul/number", lambda x, n: (x[0], 0.5)),
    **by_name("zeros ones rand randn", lambda x, n: (n,)),
    **by_name("arange randperm", lambda x, n: (math.prod(n),)),
    **by_name("cat stack", lambda x, n: (x, n[0])),
    **by_name("gather index_select", lambda x, n: (x[0], n[0], x[1])),
    **by_name(spatial("conv#"), lambda x, n: (*x, n[3], n[4], 1, n[5])),
    **by_name(spatial("conv_transpose#"), lambda x, n: (*x, n[3], n[4])),
    **by_name(spatial("max_pool# avg_pool#"), lambda x, n: (x[0], *n)),
    **by_name(spatial("adaptive_max_pool# adaptive_avg_pool#"), lambda x, n: (x[0], *n)),
    "equal": lambda x, n: partial(torch.equal, x[0], x[0].clone()),
    "allclose": lambda x, n: partial(torch.allclose, x[0], x[0].clone()),
    "full": op(lambda x, n: torch.full(n, 0.5)),
    "randint": op(lambda x, n: torch.randint(0, 100, n)),
    "linspace": op(lambda x, n: torch.linspace(0, 1, math.prod(n))),
    "eye": op(lambda x, n: torch.eye(*n)),
    "pow/2": op(lambda x, n: x[0] ** 2),
    "gelu/tanh": op(lambda x, n: F.gelu(x[0], approximate="tanh")),
    "clamp": op(lambda x, n: x[0].clamp(-1.0, 1.0)),
    "where": op(lambda x, n: torch.where(x[2], x[0], x[1])),
    "masked_fill": op(lambda x, n: x[0].masked_fill(x[1], 0.5)),
    "straight_through": op(lambda x, n: x[0] + (x[1] - x[0]).detach()),
    "dropout": op(lambda x, n: F.dropout(x[0])),
    "to/float64": op(lambda x, n: x[0].to(torch.float64)),
    "to/uint8": op(lambda x, n: x[0].to(torch.uint8)),
    "norm": op(lambda x, n: torch.linalg.vector_norm(x[0], 2, n[0])),
    "norm/all": op(lambda x, n: torch.linalg.vector_norm(x[0])),
    "stddev": op(lambda x, n: x[0].std(n[0])),
    "sum_to": op(lambda x, n: x[0].sum_to_size(n)),
    "topk": op(lambda x, n: x[0].topk(min(5, n[1]), n[0])),
    "reshape": op(lambda x, n: x[0].reshape(x[0].shape[0], -1)),
    "unsqueeze": op(lambda x, n: x[0].unsqueeze(1)),
    "expand": op(lambda x, n: x[0].expand(2, *x[0].shape)),
    "transpose": op(lambda x, n: x[0].transpose(0, 1)),
    "permute": op(lambda x, n: x[0].permute(*range(1, x[0].dim()), 0)),
    "slice": op(lambda x, n: torch.ops.aten.slice.Tensor(x[0], n[0], 0, n[1], 2)),
    "narrow": op(lambda x, n: x[0].narrow(n[0], 1, n[1] // 2)),
    "select": op(lambda x, n: x[0].select(n[0], 1)),
    "split": op(lambda x, n: x[0].split(n[1] // 2, n[0])),
    "split_with_sizes": op(lambda x, n: x[0].split_with_sizes([n[1] - 1, 1], n[0])),
    "chunk": op(lambda x, n: x[0].chunk(2, n[0])),
    "roll": op(lambda x, n: x[0].roll(1, n[0])),
    "flip": op(lambda x, n: x[0].flip(n[0])),
    "pad": op(lambda x, n: F.pad(x[0], (1, 2, 1, 2))),
    "pad/reflect": op(lambda x, n: F.pad(x[0], (1, 2, 1, 2), "reflect")),
    "pad/replicate": op(lambda x, n: F.pad(x[0], (1, 2, 1, 2), "replicate")),
    "pad/circular": op(lambda x, n: F.pad(x[0], (1, 2, 1, 2), "circular")),
    "embedding": op(lambda x, n: F.embedding(*x)),
    "one_hot": op(lambda x, n: F.one_hot(x[0], n[0])),
    "batch_norm": op(lambda x, n: F.batch_norm(x[0], x[3], x[4], x[1], x[2], True)),
    "batch_norm/eval": op(lambda x, n: F.batch_norm(x[0], x[3], x[4], x[1], x[2])),
    "group_norm": op(lambda x, n: F.group_norm(x[0], n[1], x[1], x[2])),
    "instance_norm": op(lambda x, n: F.instance_norm(x[0], weight=x[1], bias=x[2])),
    "layer_norm": op(lambda x, n: F.layer_norm(x[0], n, x[1], x[2])),
    "rms_norm": op(lambda x, n: F.rms_norm(x[0], n, x[1])),
    "binary_cross_entropy": op(lambda x, n: F.binary_cross_entropy(*x)),
    "binary_cross_entropy_with_logits": op(lambda x, n: F.binary_cross_entropy_with_logits(*x)),
    "distillation_loss": op(distillation),
    "hinge_loss": op(lambda x, n: (1 - x[0] * x[1]).clamp(min=0).mean()),
    **layers("ReLU ReLU6 Sigmoid Tanh SiLU GELU LeakyReLU Hardtanh", lambda n: ()),
    **layers("Dropout Identity Flatten", lambda n: ()),
    **layers("Softmax LogSoftmax " + spatial("BatchNorm# InstanceNorm#"), lambda n: n[:1]),
    **layers("Linear Embedding LayerNorm RMSNorm " + spatial("MaxPool# AvgPool#"), lambda n: n),
    **layers(spatial("AdaptiveMaxPool# AdaptiveAvgPool#"), lambda n: n),
    **layers(spatial("Conv# ConvTranspose#"), lambda n: n[:5]),
    **layers("GroupNorm", lambda n: n[::-1]),
    "MultiheadAttention": self_attention,
    "SGD": stepping(lambda x: torch.optim.SGD(x, fused=True).step),
    "SGD/momentum": stepping(lambda x: torch.optim.SGD(x, momentum=0.9, fused=True).step),
    "Adam": stepping(lambda x: torch.optim.Adam(x, fused=True).step),
    "AdamW": stepping(lambda x: torch.optim.AdamW(x, fused=True).step),
    "clip_grad_norm_": stepping(lambda x: partial(nn.utils.clip_grad_norm_, x, 1, foreach=True)),
    "clip_grad_value_": stepping(lambda x: partial(nn.utils.clip_grad_value_, x, 1, foreach=True)),
    "quantize": lambda x, n: partial(
        torch.quantize_per_tensor, x[0].detach(), 0.02, 128, torch.quint8
    ),
    "dequantize": lambda x, n: MAKERS["quantize"](x, n)().dequantize,
    "fake_quantize": op(
        lambda x, n: torch.fake_quantize_per_tensor_affine(x[0], 0.02, 128, 0, 255)
    ),
    "fake_quantize/channels": op(
        lambda x, n: torch._fake_quantize_learnable_per_channel_affine(*x, 1, 0, 255)
    ),
    "FakeQuantize": module(lambda n: quantization.FusedMovingAvgObsFakeQuantize()),
    "LearnableFakeQuantize": module(learnable),
    "DynamicFakeQuantize": op(dynamic),
    "FixedQParamsFakeQuantize": module(
        lambda n: quantization.FixedQParamsFakeQuantize(
            quantization.FixedQParamsObserver.with_args(scale=0.02, zero_point=128)
        )
    ),
    "FixedQParamsObserver": observer(partial(quantization.FixedQParamsObserver, 0.02, 128)),
    "MinMaxObserver": observer(quantization.MinMaxObserver),
    "MinMaxObserver/channels": observer(partial(quantization.PerChannelMinMaxObserver, 1)),
    "MovingAverageMinMaxObserver": observer(quantization.MovingAverageMinMaxObserver),
    "HistogramObserver": observer(quantization.HistogramObserver),
    "PercentileObserver": op(percentile_scale),
    "MseObserver": op(mse_scale),
}


def make_input(pool: Tensor, position: int, spec: Json) -> Tensor:
    units = pool[position * INPUT_SPACING :][: math.prod(spec["stored"])]
    x = units * (spec["high"] - spec["low"]) + spec["low"]
    if spec["values"] == "index":
        x = x.long()
    elif spec["values"] != "real":
        x = units < 0.5 if spec["values"] == "mask" else torch.where(units < 0.5, 1.0, -1.0)
    x = x.reshape(spec["stored"])[..., : spec["stop"] : spec["step"]].permute(spec["axes"])
    return x.detach().requires_grad_(spec["grad"])


def first_tensor(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return result[0]
    return torch.tensor(result) if isinstance(result, bool) else result


def summary(pool: Tensor, x: Tensor) -> Json:
    values = (x.int_repr() if x.is_quantized else x.detach()).flatten().float()
    return {"shape": list(x.shape), "digest": float((values.abs() * pool[: len(values)]).mean())}


def run(pool: Tensor, case: Json) -> Json:
    inputs = [make_input(pool, i, spec) for i, spec in enumerate(case["inputs"])]
    try:
        return time_case(pool, case, inputs)
    except RuntimeError:  # PyTorch's backward refuses a few layouts. It gets its copy for free.
        copies = [x.detach().contiguous().requires_grad_(x.requires_grad) for x in inputs]
        return time_case(pool, case, copies)


def time_case(pool: Tensor, case: Json, inputs: list[Tensor]) -> Json:
    make = MAKERS.get(case["name"]) or MAKERS[case["name"].split("/")[0]]
    call = make(inputs, case["integers"])
    owner = getattr(call, "func", None)
    leaves = inputs + (list(owner.parameters()) if isinstance(owner, nn.Module) else [])
    y = first_tensor(call())
    answer: Json = {} if y is None else {"result": summary(pool, y)}
    gradient = None
    if y is not None and y.requires_grad:
        gradient = torch.empty_like(y).copy_(pool[-y.numel() :].reshape(y.shape) + 0.5)
        y.backward(gradient)
        grads = [x.grad for x in inputs if x.grad is not None]
        answer |= {"gradient": summary(pool, grads[0])} if grads else {}

    address = None if gradient is None else gradient.data_ptr()
    forward: list[float] = []
    backward: list[float] = []
    end = time.perf_counter() + case["seconds"]
    while len(forward) < LEAST_RUNS or time.perf_counter() < end:
        y = None
        for leaf in leaves:
            leaf.grad = None
        start = time.perf_counter()
        y = call()
        forward.append(time.perf_counter() - start)
        if gradient is not None:
            y = first_tensor(y)
            start = time.perf_counter()
            y.backward(gradient)
            # Through a view, PyTorch hands a leaf the caller's own tensor. We copy it, so must it.
            if inputs[0].grad is not None and inputs[0].grad.data_ptr() == address:
                inputs[0].grad.clone()
            backward.append(time.perf_counter() - start)
    answer["forward"] = statistics.median(forward)
    return answer | ({"backward": statistics.median(backward)} if backward else {})


def main() -> None:
    torch.set_flush_denormal(True)
    torch.set_num_threads(int(sys.argv[2]))
    words = torch.from_file(sys.argv[1], size=POOL_SIZE, dtype=torch.int32)
    serve(partial(run, (words & 0xFFFFFF) / 2**24))


if __name__ == "__main__":
    main()
