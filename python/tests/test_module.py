import copy
import pickle
from collections import OrderedDict, namedtuple

import numpy as np
import pytest
import stepgrad
from stepgrad import nn
from stepgrad.nn import functional as F


def repickle(x):
    return pickle.loads(pickle.dumps(x))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(stepgrad.ones(3))
        self.layers = nn.ModuleList(nn.Linear(3, 3) for _ in range(2))
        self.layers[1].weight = self.layers[0].weight
        self.attention = nn.MultiheadAttention(3, 1)
        self.register_buffer("calls", stepgrad.tensor(0))
        self.register_buffer("cache", stepgrad.ones(1), persistent=False)
        self.register_parameter("absent", None)
        self.register_forward_hook(self.count)

    def count(self, module, args, output):
        self.calls += 1

    def forward(self, x, *, shift=0.0):
        for layer in self.layers:
            x = layer(x)
        return self.attention(x, x, x)[0] * self.gain + shift


def test_assignment_registers_parts_under_pytorchs_names():
    block = Block()
    assert list(block.state_dict())[:5] == [
        "gain",
        "calls",
        "layers.0.weight",
        "layers.0.bias",
        "layers.1.bias",
    ]
    assert [name for name, _ in block.named_buffers()] == ["calls", "cache"]
    assert block.absent is None and not hasattr(block, "misspelt")
    assert isinstance(block.attention.out_proj, nn.Linear)
    assert "(0): Linear(in_features=3, out_features=3, bias=True)" in repr(block)
    assert "gain" in dir(block)


def test_a_parameter_keeps_its_identity():
    layer = nn.Linear(2, 2)
    assert layer.weight is layer.weight is next(layer.parameters())
    assert isinstance(layer.weight, nn.Parameter) and layer.bias in set(layer.parameters())
    with stepgrad.no_grad():
        layer.weight -= 1
    with pytest.raises(TypeError, match="nn.Parameter"):
        layer.weight = stepgrad.zeros(2, 2)
    layer.bias = nn.Parameter(stepgrad.ones(2), requires_grad=False)
    assert not layer.bias.requires_grad and layer(stepgrad.zeros(2)).tolist() == [1, 1]


def test_a_replaced_child_keeps_its_place():
    model = nn.Sequential(OrderedDict(a=nn.Linear(1, 1), b=nn.ReLU(), c=nn.Linear(1, 1)))
    model.a = nn.Linear(2, 1)
    model._modules["b"] = nn.Tanh()
    assert [type(child) for child in model.children()] == [nn.Linear, nn.Tanh, nn.Linear]
    assert model[:2](stepgrad.ones(2)).equal(model.a(stepgrad.ones(2)).tanh())
    with pytest.raises(ValueError, match="contain"):
        model.b = nn.Sequential(model)
    model.c = None
    assert len(model) == 2 and list(model.state_dict()) == ["a.weight", "a.bias"]


def test_options_are_attributes_that_the_layer_obeys():
    conv = nn.Conv1d(1, 1, 3)
    assert (conv.kernel_size, conv.stride, conv.groups) == ((3,), (1,), 1)
    assert nn.Conv1d(1, 1, 3, device="cpu", dtype=stepgrad.double).bias.dtype == stepgrad.float64
    conv.stride = 2
    assert conv(stepgrad.ones(1, 1, 7)).shape == (1, 1, 3)
    dropout = nn.Dropout(0.9)
    dropout.p = 0
    assert dropout(stepgrad.ones(9)).sum() == 9


def test_a_layer_can_be_subclassed_or_patched():
    class Doubled(nn.Linear):
        def forward(self, x):
            return super().forward(x) + F.linear(x, self.weight, self.bias)

    layer, x = Doubled(2, 2), stepgrad.ones(1, 2)
    assert layer(x).equal(2 * F.linear(x, layer.weight, layer.bias))
    relu = nn.ReLU()
    relu.forward = lambda x: -x
    assert nn.Sequential(relu)(x).equal(-x)


def test_reset_parameters_draws_anew_and_can_be_overridden():
    class Zeroed(nn.Linear):
        def reset_parameters(self):
            super().reset_parameters()
            nn.init.zeros_(self.bias)

    layer = Zeroed(4, 4)
    before = layer.weight.clone()
    layer.reset_parameters()
    assert not Zeroed(4, 4).bias.any() and not layer.weight.equal(before)


def test_a_forgotten_init_is_named():
    class Hasty(nn.Module):
        def __init__(self):
            self.linear = nn.Linear(1, 1)

    with pytest.raises(AttributeError, match=r"super\(\).__init__"):
        Hasty()


def test_any_arguments_and_results_pass_through_hooks():
    Pair = namedtuple("Pair", "first second")

    class Anything(nn.Module):
        def forward(self, label, x, extra=None):
            return Pair(x + extra, label)

    module, x = Anything(), stepgrad.ones(1)
    module.register_forward_pre_hook(lambda _, args: (args[0].upper(), args[1] * 2))
    module.register_forward_hook(lambda _, args, output: output._replace(first=-output.first))
    result = module("a", x, extra=x)
    assert (result.first.item(), result.second) == (-3, "A")


def test_hooks_run_in_order_until_removed():
    layer, order = nn.ReLU(), []
    with layer.register_forward_hook(lambda *_: order.append("once")):
        layer.register_forward_hook(lambda *_: order.append("first"), prepend=True)
        layer(stepgrad.ones(1))
    handle = layer.register_forward_pre_hook(lambda *_: handle.remove() or order.append("pre"))
    layer(stepgrad.ones(1))
    layer(stepgrad.ones(1))
    assert order == ["first", "once", "pre", "first", "first"]


def test_a_substitute_lasts_for_one_call_even_if_it_raises():
    layer = nn.Linear(2, 1, bias=False)
    master = layer.weight
    layer.register_forward_pre_hook(lambda m, _: m.substitute("weight", m.weight * 0 + 2))
    assert layer(stepgrad.ones(2)).item() == 4
    with pytest.raises(ValueError, match="Linear"):
        layer(stepgrad.ones(3))
    assert layer.weight is master
    with pytest.raises(RuntimeError, match="pre-hook"):
        layer.substitute("weight", master)


def test_a_hook_can_compute_a_deleted_weight():
    layer = nn.Linear(2, 1, bias=False)
    layer.raw = nn.Parameter(stepgrad.ones(1, 2))
    del layer.weight
    layer.register_forward_pre_hook(lambda m, _: setattr(m, "weight", m.raw * 3))
    layer(stepgrad.ones(2)).backward()
    assert list(layer.state_dict()) == ["raw"] and layer.raw.grad.tolist() == [[3, 3]]


def test_train_can_be_overridden(model):
    class FrozenNorm(nn.BatchNorm2d):
        def train(self, mode=True):
            return super().train(False)

    model.stem[1] = FrozenNorm(4)
    assert [part.training for part in model.train().stem] == [True, False, True]
    model.training = False
    assert model.stem.training and not model.training


def test_state_loads_from_arrays_whole_or_not_at_all(model):
    arrays = {
        name: np.ones(value.shape, "i8" if "num_" in name else "f8")
        for name, value in model.state_dict().items()
    }
    before = model.fc.bias.tolist()
    with pytest.raises(RuntimeError, match="fc.weight"):
        model.load_state_dict(arrays | {"fc.weight": np.ones(3)})
    assert model.fc.bias.tolist() == before
    assert model.load_state_dict(arrays | {"x": np.ones(1)}, strict=False).unexpected_keys == ["x"]
    assert model.fc.bias.tolist() == [1, 1]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, repickle])
def test_a_copy_has_its_own_weights_ties_and_hooks(duplicate):
    block, x = Block().eval(), stepgrad.randn(2, 3)
    block.attention.dropout = 0.25
    other = duplicate(block)
    assert other(x, shift=1).equal(block(x, shift=1))
    other(x)
    assert (block.calls.item(), other.calls.item()) == (1, 2)
    assert other.layers[0].weight is other.layers[1].weight
    assert other.gain.data_ptr() != block.gain.data_ptr()
    assert list(other.state_dict()) == list(block.state_dict())
    assert other.attention.dropout == 0.25 and not other.attention.out_proj.training


@pytest.mark.parametrize("duplicate", [copy.deepcopy, repickle])
def test_copies_made_together_stay_connected(duplicate, model, images):
    optimizer = stepgrad.optim.SGD(model.parameters(), lr=1, momentum=0.9)
    fc, other, its_optimizer = duplicate((model.fc, model, optimizer))
    assert other.fc is fc
    F.cross_entropy(other(images[0]), images[1]).backward()
    its_optimizer.step()
    assert not other.state_dict()["fc.bias"].equal(model.fc.bias)
    assert not other.conv.bias.equal(model.conv.bias)


def test_containers_behave_as_lists_and_dicts():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Sigmoid()
    row = nn.ModuleList([a, b])
    row.insert(1, c)
    del row[0]
    assert list(row) == [c, b] and row[-1] is b and list(dict(row.named_children())) == ["0", "1"]
    named = nn.ModuleDict({"a": a})
    named["b"] = b
    assert "b" in named and list(named.values()) == [a, b]
    assert [p.shape for p in nn.ParameterList([stepgrad.ones(1), stepgrad.ones(2)])] == [(1,), (2,)]


def test_a_loss_module_passes_on_its_options():
    logits, labels, weight = stepgrad.randn(4, 3), np.array([0, 1, 2, 1]), stepgrad.rand(3)
    loss = nn.CrossEntropyLoss(weight, label_smoothing=0.1, reduction="sum")
    expected = F.cross_entropy(logits, labels, weight, label_smoothing=0.1, reduction="sum")
    assert loss(logits, labels).equal(expected)
    assert not expected.equal(F.cross_entropy(logits, labels))


@pytest.mark.parametrize(
    ("initialize", "deviation"),
    [
        (lambda w: nn.init.kaiming_normal_(w, mode="fan_out", nonlinearity="relu"), 1800**-0.5),
        (nn.init.kaiming_uniform_, 225**-0.5),
        (nn.init.xavier_uniform_, 2025**-0.5),
    ],
)
def test_initializers_give_their_deviation(initialize, deviation):
    weight = nn.Conv2d(50, 400, 3).weight
    assert initialize(weight).std().item() == pytest.approx(deviation, rel=0.02)


def test_a_module_takes_the_tensor_of_another_library():
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    layer, x = nn.Linear(2, 2), stepgrad.randn(3, 2)
    assert layer(Foreign(x.numpy())).equal(layer(x))


@pytest.mark.parametrize("with_gradient", [False, True])
def test_a_layer_with_inplace_changes_its_input(with_gradient):
    leaf = stepgrad.tensor([-1.0, 2.0], requires_grad=with_gradient)
    x = leaf * 3
    assert nn.ReLU()(x).tolist() == [0, 6] and x.tolist() == [-3, 6]
    assert nn.ReLU(inplace=True)(x) is x and x.tolist() == [0, 6]
    if with_gradient:
        x.sum().backward()
        assert leaf.grad.tolist() == [0, 3]
