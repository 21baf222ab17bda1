"""Live comparisons with PyTorch. Each case is one function, which is given either library."""

import importlib

import numpy as np
import pytest
import stepgrad
from numpy.testing import assert_allclose

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def torch():
    return importlib.import_module("torch")


def assert_close(ours, theirs, tolerance):
    expected = theirs.detach().numpy()
    assert (ours.shape, ours.numpy().dtype) == (expected.shape, expected.dtype)
    assert_allclose(ours.numpy(), expected, rtol=tolerance, atol=tolerance)


# `a` and `b` have 3 axes and the same shape, and `k` is one of the axes.
OPS = {
    "arithmetic": lambda t, a, b, k: (a + 2) * b[0] - a / (b.abs() + 1) + 2**a,
    "alpha": lambda t, a, b, k: t.add(a, b, alpha=3).sub(b, alpha=0.5).lerp(b, 0.25),
    "remainder": lambda t, a, b, k: a % 0.7 + a.div(0.3, rounding_mode="trunc"),
    "unary": lambda t, a, b, k: a.exp().log1p().sqrt().erf() + b.tanh().sin() * a.sigmoid(),
    "rounding": lambda t, a, b, k: a * (b.round() + b.floor() + b.ceil() + b.sign()),
    "clamp": lambda t, a, b, k: a.clamp(-0.5, 0.7) + a.clamp(max=b) + t.max(a, b).clamp_min(0.1),
    "where": lambda t, a, b, k: t.where(a > b, a, 0.5).masked_fill(b > 1, 2),
    "in place": lambda t, a, b, k: (a * 1).mul_(b).add_(a).masked_fill_(b > 1, 0).relu_(),
    "sum": lambda t, a, b, k: a.sum(k) + b.mean(dim=k) + a.prod(k) + a.logsumexp(k),
    "spread": lambda t, a, b, k: a.std(k, keepdim=True) + b.var(unbiased=False) + a.norm(p=3),
    "extremes": lambda t, a, b, k: a.max(k).values + b.amin(k) + a.argmin(k) + b.max(),
    "sorting": lambda t, a, b, k: a.sort(k, True)[0].cumsum(k).narrow(k, 0, 2) * b.topk(2, k)[0],
    "quantile": lambda t, a, b, k: a.quantile(0.3, k, True) + t.quantile(b, 0.99),
    "softmax": lambda t, a, b, k: a.softmax(k) + t.log_softmax(b, dim=k),
    "matmul": lambda t, a, b, k: t.bmm(a, b.mT) @ a @ b[0, 0],
    "views": lambda t, a, b, k: a.permute(2, 0, 1).flatten(1).t().reshape(-1) * b.flip(k).view(-1),
    "repeat": lambda t, a, b, k: a.repeat(2, 1, 3, 2) + b.unsqueeze(0).mean().expand(1),
    "joining": lambda t, a, b, k: t.cat([t.stack(a.unbind(k), k).roll(1, k), *b.chunk(2, k)], k),
    "gather": lambda t, a, b, k: a.gather(k, b.argsort(k)).tril(),
    "mask": lambda t, a, b, k: a[b > 0],
    "lookup": lambda t, a, b, k: a[[0, 1, 0], :, [-1, 0, -1]] + b[..., None, 0][1].t(),
    "pad": lambda t, a, b, k: t.nn.functional.pad(a * b, (1, 1), mode="reflect"),
    "activations": lambda t, a, b, k: sum(
        getattr(t.nn.functional, name)(a * 3 + b)
        for name in ("relu6", "silu", "gelu", "leaky_relu", "hardtanh", "softplus")
    ),
    "attention": lambda t, a, b, k: t.nn.functional.scaled_dot_product_attention(
        a, b, a, is_causal=True
    ),
    "norms": lambda t, a, b, k: (
        t.nn.functional.layer_norm(a, a.shape[1:], b[0], b[1])
        + t.nn.functional.group_norm(a, 1, b[0, :, 0])
        + t.nn.functional.rms_norm(b, b.shape[2:])
    ),
    "losses": lambda t, a, b, k: (
        t.nn.functional.cross_entropy(a, b.argmax(1), label_smoothing=0.1)
        + t.nn.MSELoss(reduction="sum")(a, b)
        + t.nn.BCEWithLogitsLoss()(a, b.sigmoid().detach())
    ),
}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", OPS)
def test_ops_and_their_gradients(torch, name, seed):
    rng = np.random.default_rng(seed)
    dtype, tolerance = [(np.float32, 1e-3), (np.float64, 1e-9)][seed % 2]
    arrays = rng.normal(size=(2, *rng.integers(2, 8, 3))).astype(dtype)
    axis = int(rng.integers(-3, 3))
    found = []
    for library in (stepgrad, torch):
        inputs = [library.tensor(array, requires_grad=True) for array in arrays]
        result = OPS[name](library, *inputs, axis)
        weights = np.random.default_rng(seed).normal(size=tuple(result.shape)).astype(dtype)
        (result * library.tensor(weights)).sum().backward()
        found.append([result, *(x.grad if x.grad is not None else x * 0 for x in inputs)])
    for ours, theirs in zip(*found, strict=True):
        assert_close(ours, theirs, tolerance)


@pytest.mark.parametrize("seed", range(6))
def test_observers_and_fake_quantization(torch, seed):
    rng = np.random.default_rng(seed)
    array = (rng.normal(size=(5, 40)) + rng.normal()).astype(np.float32)
    found = []
    for library, quant in ((stepgrad, stepgrad.quant), (torch, torch.ao.quantization)):
        x = library.tensor(array, requires_grad=True)
        whole = quant.MinMaxObserver(quant_min=0, quant_max=15)
        rows = quant.PerChannelMinMaxObserver(
            dtype=library.qint8, qscheme=library.per_channel_symmetric
        )
        scale, zero_point = (whole(x * 0.7), whole.calculate_qparams())[1]
        scales, zero_points = (rows(x), rows.calculate_qparams())[1]
        y = library.fake_quantize_per_tensor_affine(x, scale.item(), int(zero_point), 0, 15)
        y = library.fake_quantize_per_channel_affine(y, scales, zero_points.int(), 0, -128, 127)
        y.sum().backward()
        found.append([scale, zero_point, scales, y, x.grad])
    for ours, theirs in zip(*found, strict=True):
        assert_close(ours, theirs, 1e-6)


def random_model(nn, seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    layers, channels = [], 2
    for _ in range(rng.integers(1, 4)):
        width, groups = 2 * pick(2, 3, 9), pick(1, 2)
        layers += [
            pick(nn.Conv2d, nn.ConvTranspose2d)(
                channels, width, pick(2, 3, (3, 1)), pick(1, 2), 1, groups=groups, bias=False
            ),
            pick(nn.BatchNorm2d(width), nn.GroupNorm(2, width), nn.InstanceNorm2d(width)),
            pick(nn.ReLU, nn.GELU, nn.SiLU, nn.LeakyReLU, nn.Tanh)(),
            pick(nn.Identity(), nn.MaxPool2d(3, 1, 1), nn.AvgPool2d(2, 1, 1)),
        ]
        channels = width
    pool = pick(nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d)(2)
    head = [nn.Flatten(), nn.Linear(4 * channels, 9), nn.LayerNorm(9), nn.Linear(9, 4)]
    return nn.Sequential(*layers, pool, *head)


OPTIMIZERS = [
    lambda optim, p: optim.SGD(p, lr=0.02, momentum=0.9, weight_decay=0.01),
    lambda optim, p: optim.Adam(p, lr=0.003, eps=1e-5, amsgrad=True),
    lambda optim, p: optim.AdamW(p, lr=0.003, eps=1e-5),
]


@pytest.mark.parametrize("seed", range(12))
def test_20_steps_of_a_random_model_from_the_same_weights(torch, seed):
    torch.manual_seed(seed)
    dtype, tolerance = ("float32", 5e-3) if seed % 4 == 0 else ("float64", 1e-7)
    ours, theirs = (random_model(t.nn, seed).to(getattr(t, dtype)) for t in (stepgrad, torch))
    assert ours.load_state_dict(theirs.state_dict()) == ([], [])
    found = []
    for library, model in ((stepgrad, ours), (torch, theirs)):
        rng = np.random.default_rng(seed)
        optimizer = OPTIMIZERS[seed % 3](library.optim, model.parameters())
        schedule = library.optim.lr_scheduler.StepLR(optimizer, step_size=8, gamma=0.5)
        for _ in range(20):
            x = library.tensor(rng.normal(size=(6, 2, 12, 11)).astype(dtype))
            labels = library.tensor(rng.integers(4, size=6))
            optimizer.zero_grad()
            library.nn.functional.cross_entropy(model(x), labels).backward()
            optimizer.step()
            schedule.step()
        found.append(model.state_dict() | {"logits": model.eval()(x)})
    assert list(found[0]) == list(found[1])
    for name, value in found[0].items():
        assert_close(value, found[1][name], tolerance)


def test_attention_takes_pytorchs_masks(torch):
    ours, theirs = (t.nn.MultiheadAttention(8, 2, batch_first=True) for t in (stepgrad, torch))
    ours.load_state_dict(theirs.state_dict())
    found = []
    for library, layer in ((stepgrad, ours), (torch, theirs)):
        x = library.tensor(np.random.default_rng(0).normal(size=(2, 3, 8))).float()
        padding = library.tensor([[False, False, True], [False] * 3])
        future = library.ones(3, 3).triu(1).bool()
        masked = layer(x, x, x * 2, key_padding_mask=padding, attn_mask=future)[0]
        found.append(masked + layer(x, x, x, attn_mask=future, is_causal=True)[0])
    assert_close(*found, 1e-5)


def test_dlpack_shares_memory_both_ways(torch):
    theirs = torch.arange(6.0).reshape(2, 3).t()
    ours = stepgrad.from_dlpack(theirs)
    back = torch.from_dlpack(ours)
    assert theirs.data_ptr() == ours.data_ptr() == back.data_ptr()
    del theirs, ours
    assert back.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert stepgrad.tensor(torch.ones(2, dtype=torch.float16)).dtype == stepgrad.float32


@pytest.mark.parametrize("order", ["stepgrad, torch", "torch, stepgrad"])
def test_both_train_in_one_process_and_leave_denormals_alone(order, run_python):
    script = f"""
        import {order}
        import numpy as np

        for library in ({order}) * 2:
            library.set_num_threads(2)
            model = library.nn.Linear(600, 600)
            optimizer = library.optim.Adam(model.parameters())
            model(library.ones(300, 600)).sum().backward()
            optimizer.step()
            assert model.bias.grad.min() == 300
            assert (library.full((10**6,), 1e-38) * 0.01).min() > 0
            assert np.float32(1e-38) * np.float32(0.01) > 0
        print("done")
    """
    assert run_python(script) == "done\n"
