import numpy as np
import pytest
import stepgrad
from stepgrad import autograd, nn, tensor


class ClippedSign(autograd.Function):
    @staticmethod
    def forward(ctx, x, limit):
        ctx.save_for_backward(x)
        ctx.limit = limit
        return x.sign()

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        grad = grad.clone()
        grad[x.abs() > ctx.limit] = 0
        return grad, None


def test_a_function_has_its_own_gradient():
    x = tensor([-2.0, -0.5, 0.5], requires_grad=True)
    y = ClippedSign.apply(x, 1)
    (y * 3).sum().backward()
    assert (y.tolist(), x.grad.tolist(), y.grad_fn) == ([-1, -1, 1], [0, 3, 3], "ClippedSign")


def test_a_function_with_several_results_passes_gradcheck():
    class Polar(autograd.Function):
        traced = False

        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return tensor(np.sin(x.numpy())), "text", x.cos()

        @staticmethod
        def backward(ctx, of_sine, of_text, of_cosine):
            (x,) = ctx.saved_tensors
            return of_sine * x.cos() - of_cosine * x.sin()

    def product(x):
        sine, _, cosine = Polar.apply(x)
        return sine * cosine

    x = stepgrad.randn(3, dtype=stepgrad.float64, requires_grad=True)
    assert autograd.gradcheck(product, x)
    assert not autograd.gradcheck(ClippedSign.apply, (x, 9), raise_exception=False)


def test_a_saved_tensor_that_was_overwritten_is_refused():
    x = tensor([0.5], requires_grad=True)
    y = ClippedSign.apply(x, 1)
    x.data.add_(1)
    with pytest.raises(RuntimeError, match="overwritten"):
        y.backward()


@pytest.mark.parametrize(
    ("error", "result"),
    [
        (ZeroDivisionError, lambda: 1 / 0),
        (RuntimeError, lambda: (None, stepgrad.ones(2))),
        (TypeError, lambda: "text"),
        (ValueError, lambda: stepgrad.ones(3)),
    ],
)
def test_a_faulty_backward_raises_and_changes_no_gradient(error, result):
    class Faulty(autograd.Function):
        forward = staticmethod(lambda ctx, x: x)
        backward = staticmethod(lambda ctx, grad: result())

    x = stepgrad.ones(2, requires_grad=True)
    with pytest.raises(error):
        (Faulty.apply(x) + x).sum().backward()
    assert x.grad is None and stepgrad.is_grad_enabled()


def test_grad_modes_nest_and_decorate():
    x = stepgrad.ones(1, requires_grad=True)
    with stepgrad.no_grad():
        with stepgrad.enable_grad():
            assert (x * 2).requires_grad
        assert not (x * 2).requires_grad
    assert not stepgrad.no_grad()(lambda: x * 2)().requires_grad
    with pytest.raises(KeyError), stepgrad.set_grad_enabled(False):
        raise KeyError
    assert stepgrad.is_grad_enabled()
    stepgrad.set_grad_enabled(False)
    assert not stepgrad.is_grad_enabled()
    stepgrad.set_grad_enabled(True)


def test_gradients_follow_ops_in_place():
    x = tensor([-1.0, 0.25, 2.0], requires_grad=True)
    (x * 2).clamp_(-1, 1).mul_(3).sum().backward()
    assert x.grad.tolist() == [0, 6, 0]


def test_a_hook_on_a_tensor_replaces_its_gradient_until_removed():
    weight = nn.Parameter(stepgrad.ones(2))
    handle = weight.register_hook(lambda grad: grad * tensor([1.0, 0.0]))
    seen = []
    hidden = (weight * 3).relu()
    hidden.register_hook(lambda grad: seen.append(grad.tolist()))
    (hidden + weight).sum().backward()
    assert (seen, weight.grad.tolist()) == ([[1, 1]], [4, 0])
    handle.remove()
    weight.sum().backward()
    assert weight.grad.tolist() == [5, 1]


def test_grad_leaves_every_tensor_alone():
    a, b, unused = (tensor(value, requires_grad=True) for value in (2.0, 3.0, 1.0))
    grads = autograd.grad(a * b, [a, a, unused], allow_unused=True)
    assert (grads[0].item(), grads[1].item(), grads[2], a.grad, b.grad) == (3, 3, None, None, None)
    (a * b).backward()
    assert (a.grad.item(), b.grad.item()) == (3, 2)


def test_data_can_be_swapped_and_put_back():
    weight = nn.Parameter(tensor([0.3, -0.2]))
    original = weight.data
    weight.data = weight.data.sign()
    (weight * weight).sum().backward()
    weight.data = original
    assert weight.grad.tolist() == [2, -2] and weight.tolist() == pytest.approx([0.3, -0.2])


def test_data_of_another_shape_is_refused_by_an_optimizer_that_has_state():
    scale = nn.Parameter(stepgrad.ones(1))
    optimizer = stepgrad.optim.Adam([scale])
    scale.data = stepgrad.ones(3)
    scale.sum().backward()
    optimizer.step()
    scale.data = stepgrad.ones(1000)
    scale.sum().backward()
    with pytest.raises(RuntimeError, match="new optimizer"):
        optimizer.step()


@pytest.mark.parametrize("is_traced", [True, False])
def test_backward_gets_the_gradients_of_all_results_at_once(is_traced):
    calls = []

    class Clipped(stepgrad.autograd.Function):
        traced = is_traced

        @staticmethod
        def forward(ctx, x):
            return x * 2, x * 3

        @staticmethod
        def backward(ctx, first, second):
            calls.append((first.item(), second.item()))
            return (first + second).clamp(-1, 1)

    x = stepgrad.ones(1, requires_grad=True)
    first, second = Clipped.apply(x)
    (first + 2 * second + x).backward(retain_graph=True)
    assert x.grad.item() == 2
    second.backward()
    assert calls == [(1, 2), (0, 1)]


def test_grad_takes_the_arguments_of_pytorch():
    x = stepgrad.ones(2, requires_grad=True)
    (grad,) = stepgrad.autograd.grad([x * 3], [x], [stepgrad.ones(2)], create_graph=False)
    assert grad.tolist() == [3, 3]
    with pytest.raises(NotImplementedError, match="first order"):
        stepgrad.autograd.grad(x.sum(), x, create_graph=True)
    with pytest.raises(ValueError, match="2 outputs"):
        stepgrad.autograd.grad([x.sum(), x.sum()], x)
