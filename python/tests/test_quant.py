import copy
import html
import pickle
import xml.etree.ElementTree as ET

import numpy as np
import pytest
import stepgrad
from numpy.testing import assert_array_equal
from stepgrad import nn, quant, tensor
from stepgrad.utils.data import DataLoader, TensorDataset


def assert_converts(model, x):
    integer = quant.convert(model)
    assert integer.float_parts() == []
    assert integer(x).equal(model.eval()(x))
    assert integer(x.numpy()[:1]).equal(model(x[:1]))
    return integer


def test_fake_quantize_learns_what_requires_a_gradient():
    x = tensor([0.5, 1.5, 9.0], requires_grad=True)
    scale, zero_point = tensor(1.0, requires_grad=True), tensor(1.0, requires_grad=True)
    y = quant.fake_quantize(x, scale, zero_point, 0, 7)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([0, 2, 6], [1, 1, 0])
    assert (scale.grad.item(), zero_point.grad.item()) == (-0.5 + 0.5 + 6, -1)
    assert quant.fake_quantize(x, 1.0, 1, quant_min=0, quant_max=7).equal(y)
    rows = quant.fake_quantize(stepgrad.full((2, 1), 0.7), np.array([0.5, 1]), [0, 0], 0, 7, axis=0)
    assert rows.tolist() == [[0.5], [1]]
    with pytest.raises(ValueError, match="zero"):
        quant.fake_quantize(x, 1.0, 300, 0, 255)


@pytest.mark.parametrize(
    "kind",
    [
        quant.MinMaxObserver,
        quant.MovingAverageMinMaxObserver,
        quant.HistogramObserver,
        quant.MseObserver,
        quant.PercentileObserver,
    ],
)
def test_an_observer_covers_what_it_sees(kind):
    observer = kind(quant_min=0, quant_max=255)
    with pytest.raises(RuntimeError, match="no data"):
        observer.calculate_qparams()
    x = stepgrad.linspace(-1, 3, 1000)
    assert observer(x).equal(x)
    scale, zero_point = observer.calculate_qparams()
    assert (scale.item(), zero_point.item()) == pytest.approx((4 / 255, 64), rel=0.03)


def test_an_observer_refuses_a_state_whose_extremes_do_not_match():
    observer = quant.MinMaxObserver()
    observer.load_state_dict({"min_val": np.zeros(0), "max_val": np.zeros(10**6)})
    with pytest.raises(ValueError, match="reset"):
        observer(stepgrad.ones(1))


def test_observers_take_pytorchs_options():
    make = quant.PerChannelMinMaxObserver.with_args(
        dtype=stepgrad.qint8, qscheme=stepgrad.per_channel_symmetric, ch_axis=1
    )
    quantizer = quant.FakeQuantize(observer=make)
    quantizer(tensor([[-127.5, 255.0]]))
    assert [each.tolist() for each in quantizer.calculate_qparams()] == [[1, 2], [0, 0]]
    with pytest.raises(ValueError, match="qscheme"):
        quant.MinMaxObserver(qscheme="round")


@pytest.mark.parametrize("method", quant.methods())
def test_each_method_trains_a_python_model(method, model, images, train):
    bits = {"binary": 1, "ternary": 2, "fp8": 8, "fp8-e5m2": 8}.get(method, 4)
    quant.prepare(model, images[0], bits, 8, method=method)
    train(model, *images)
    assert (model(images[0]).argmax(1) == images[1]).float().mean() > 0.9
    if method.startswith(("fp", "nf")):  # Their values are not on a uniform grid.
        assert quant.convert(model, allow_float=True)(images[0]).equal(model(images[0]))
    else:
        assert_converts(model, images[0])


def test_calibration_takes_tensors_arrays_generators_and_loaders(model, images):
    x, _ = images
    quant.prepare(model, x)
    loader = DataLoader(TensorDataset(*images), batch_size=16, shuffle=True)
    ranges = []
    for batches in (x, x.numpy(), (part for part in x.split(16)), loader):
        quant.calibrate(model, batches)
        ranges.append(model.input_fake_quant.observer.max_val.item())
    assert ranges == [x.max().item()] * 4 and loader.epoch == 0
    assert_converts(model, x)


def test_overrides_and_recipes_choose_quantizers(model, images):
    percentile = quant.observed_by(quant.PercentileObserver, percentile=99)
    overrides = [quant.Override("fc", weight_bits=2, weight_quantizer=quant.ternary())]
    quant.prepare(model, images[0], 4, activation_quantizer=percentile, overrides=overrides)
    weights = {q.tensor: q for q in quant.quantized_tensors(model) if q.weight is not None}
    assert isinstance(weights["fc.weight"].quantizer, quant.TernaryFakeQuantize)
    assert weights["conv.weight"].quantizer is model.conv.weight_fake_quant
    assert isinstance(model.input_fake_quant.observer, quant.PercentileObserver)
    assert len(model.stem) == 3 and "ternary" in quant.summary(model)
    assert quant.named_quantizers(quant.unprepare(model)) == []


class MeanMagnitude(quant.Quantizer):
    """It starts from the data, and then learns its step."""

    def __init__(self, target):
        super().__init__(quant.GridSpec(stepgrad.int8, "symmetric", -7, 7))
        step = nn.Parameter(stepgrad.ones(()))
        self.register_parameter("step", step, weight_decay=False, max_relative_step=0.5)
        self.register_buffer("started", tensor(False))

    def adapt(self, x):
        if not self.started:
            self.step.copy_(x.abs().mean() / 3)
            self.started.fill_(True)

    def grid(self):
        return quant.Grid(self.step, 0, -7, 7)


class Round(stepgrad.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.round())
    backward = staticmethod(lambda ctx, grad: grad)


class OwnGradient(MeanMagnitude):
    def quantize(self, x):
        class Unclipped(stepgrad.autograd.Function):
            forward = staticmethod(lambda ctx, x: quant.fake_quantize(x, self.grid()))
            backward = staticmethod(lambda ctx, grad: grad)

        return Unclipped.apply(x)


class Halving(quant.Observer):
    def chosen_range(self):
        return self.min_val / 2, self.max_val / 2


@pytest.mark.parametrize("recipe", [MeanMagnitude, OwnGradient, quant.observed_by(Halving)])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_python_quantizer_trains_copies_and_converts(recipe, duplicate, model, images, train):
    quant.prepare(model, images[0], 4, weight_quantizer=recipe)
    other = duplicate(train(model, *images))
    assert other.fc.weight_fake_quant is not model.fc.weight_fake_quant
    integer = assert_converts(other, images[0])
    assert integer(images[0]).equal(model(images[0]))
    assert 3 <= integer.weight_codes("fc").abs().max() <= 7
    assert (integer(images[0]).argmax(1) == images[1]).all()


def test_a_python_observer_chooses_the_grid():
    observer = Halving()
    observer(tensor([0.0, 510.0]))
    assert observer.calculate_qparams()[0].item() == 1

    class Fixed(quant.Observer):
        def calculate_qparams(self):
            return tensor([2.0]), tensor([0])

    assert quant.FakeQuantize(Fixed)(tensor([3.1])).item() == 4
    with pytest.raises(TypeError, match="would not call"):
        type("Ignored", (quant.FakeQuantize,), {"adapt": print})


def test_python_hooks_and_functions_convert(model, images, train):
    model.stem.register_forward_hook(lambda module, args, x: Round.apply(x * 4) / 4)
    model.fc.register_forward_pre_hook(lambda module, args: args[0][:, None].flatten(1) * 0.5)
    train(quant.prepare(model, images[0]), *images)
    assert_converts(model, images[0])


def test_a_model_may_take_several_inputs_and_return_a_tuple(images):
    class Towers(nn.Module):
        second = None

        def __init__(self):
            super().__init__()
            self.left, self.right = nn.Linear(8, 2), nn.Linear(8, 2)

        def forward(self, a, b):
            return self.left(a) + self.right(b), self.second

    a, b = images[0][:, 0, 0], images[0][:, 0, 1]
    model = quant.prepare(Towers(), (a, b))
    quant.calibrate(model, [(a, b, images[1])])
    assert quant.convert(model)(a, b).equal(model.eval()(a, b=b)[0])
    model.second = a
    with pytest.raises(ValueError, match="2 tensors"):
        quant.convert(model)


@pytest.mark.parametrize(
    "escape",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x * float(x.numpy().max()),
        lambda x: x * tensor(x),
        lambda x: x * x[x > 0].mean(),
    ],
)
def test_a_forward_that_depends_on_its_data_is_refused(escape, images):
    layer = nn.Identity()
    layer.forward = escape
    model = nn.Sequential(nn.Linear(8, 8), layer)
    with pytest.raises(RuntimeError, match="out of the graph"):
        quant.prepare(model, images[0])
    assert not quant.is_prepared(model)


def test_a_python_error_arrives_as_itself_and_changes_nothing(model, images):
    with pytest.raises(ZeroDivisionError):
        quant.prepare(model, images[0], weight_quantizer=lambda target: 1 / 0)
    with pytest.raises(TypeError, match="Quantizer"):
        quant.prepare(model, images[0], weight_quantizer=lambda target: nn.ReLU())
    quant.calibrate(quant.prepare(model, images[0]), images[0])
    before = model.input_fake_quant.scale.item()
    model.fc.register_forward_hook(lambda *_: {}["key"])
    with pytest.raises(KeyError):
        quant.calibrate(model, images[0] * 9)
    assert model.input_fake_quant.scale.item() == before


def test_an_integer_model_saves_pickles_and_exports(model, images, tmp_path):
    quant.calibrate(quant.prepare(model, images[0]), images[0])
    integer = quant.convert(model, labels=["top", "bottom"])
    integer.save(tmp_path / "model")
    assert integer.file_size() == (tmp_path / "model").stat().st_size
    for other in (quant.IntegerModel.load(tmp_path / "model"), pickle.loads(pickle.dumps(integer))):
        assert other(images[0]).equal(integer(images[0])) and other.labels == ["top", "bottom"]
    assert integer.capture(images[0])[0][1].dtype == stepgrad.uint8
    quant.export_c(integer, tmp_path / "net", [quant.CInput("pixels", [0.1], [0.5])])
    assert "net_" in (tmp_path / "net.h").read_text()
    assert '#include "net.h"' in quant.to_c(integer, "net", ["codes"])[1]
    quant.export_onnx(integer, tmp_path / "model.onnx")
    assert b"DequantizeLinear" in (tmp_path / "model.onnx").read_bytes()


def test_equalize_keeps_the_function_and_adaround_lowers_the_error(model, images):
    expected = model.eval()(images[0])
    assert quant.equalize(model, images[0])
    assert model(images[0]).allclose(expected, atol=1e-5)
    results = quant.adaround(quant.prepare(model, images[0], 3), images[0], steps=50)
    assert sum(x.error for x in results) < sum(x.nearest_error for x in results)
    assert_converts(model, images[0])


def test_the_uniform_quantizer_rounds_weights_in_evaluation(tmp_path):
    model, x = nn.Linear(100, 100, bias=False).eval(), stepgrad.eye(100)
    quantizer = quant.UniformQuantizer(model, bits=2)
    assert len(model(x).unique()) == 4
    assert quantizer.model_size() == (2 * 100 * 100 + 64) / 8 / 2**20
    with pytest.raises(TypeError, match="UniformQuantizer"):
        pickle.dumps(model)
    quantizer.get_quantized_state().save(tmp_path / "state")
    other = nn.Linear(100, 100, bias=False)
    quant.restore_quantized_state(other, quant.QuantizedState.load(tmp_path / "state"))
    assert other(x).equal(model(x))
    quantizer.detach()
    assert len(pickle.loads(pickle.dumps(model))(x).unique()) > 4
    with pytest.raises(ValueError, match="bits"):
        quant.UniformQuantizer(model, bits=2.5)


def test_packing_makes_bit_planes():
    packed = quant.pack(np.array([1, 2, 3]), nbits=2, storage_dtype=stepgrad.uint8)
    assert packed.tolist() == [[5], [6]]
    assert_array_equal(quant.unpack(packed, 3), [1, 2, 3])


def test_a_quantized_norm_is_within_a_step_of_float():
    x = stepgrad.quantize_per_tensor(stepgrad.randn(2, 4, 9), 0.05, 128, stepgrad.quint8)
    for kind, layer in [
        (quant.LayerNorm, nn.LayerNorm(9)),
        (quant.GroupNorm, nn.GroupNorm(2, 4)),
        (quant.InstanceNorm1d, nn.InstanceNorm1d(4)),
    ]:
        result = kind.from_reference(layer, 0.03, 128)(x)
        assert result.dequantize().allclose(layer(x.dequantize()), atol=0.03)


def test_the_report_shows_in_a_notebook(model, images, tmp_path):
    quant.calibrate(quant.prepare(model, images[0], 4, weight_quantizer=MeanMagnitude), images[0])
    history = quant.History()
    history.add("loss", "<train>", 0, 0.5)
    history.add_scales(model, 0)
    report = quant.report(model, images[0], facts={"Seed": 12345}, history=history)
    assert "12345" in report.html and "<train>" not in report.html
    assert html.escape(report.html) in report._repr_html_()
    quant.write_report(model, images[0], tmp_path / "report.html", title="Mine")
    assert "Mine" in (tmp_path / "report.html").read_text()
    assert all(x.snr_db > 5 for x in quant.tensor_statistics(model, images[0]))


def test_charts_and_graphs_are_drawn(model, images):
    series = quant.Series("a", [1, 2], np.array([3, 4]), mark="points")
    chart = quant.Chart("Title", quant.Axis("x", log=True), quant.Axis("y"), [series])
    assert "Title" in "".join(ET.fromstring(chart._repr_svg_()).itertext())
    assert "convolution" in quant.model_to_dot(model, images[0])
    assert "fc.weight" in quant.autograd_to_dot(model(images[0]), model)


def test_a_function_with_two_results_converts():
    class Halves(stepgrad.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x[:, :2], x[:, 2:]

        @staticmethod
        def backward(ctx, left, right):
            return stepgrad.cat([left, right], 1)

    model, x = nn.Sequential(nn.Linear(3, 4), nn.Linear(2, 2)), stepgrad.randn(8, 3)
    model[1].register_forward_pre_hook(lambda _, args: stepgrad.add(*Halves.apply(args[0])))
    quant.prepare(model, x)(x).sum().backward()
    assert model[0].weight.grad.abs().sum() > 0
    assert quant.convert(model)(x).equal(model.eval()(x))


def test_fake_quantize_takes_the_keywords_of_pytorch():
    grid = {"scale": 0.5, "zero_point": 0, "quant_min": -2, "quant_max": 1}
    y = stepgrad.fake_quantize_per_tensor_affine(input=stepgrad.tensor([-0.6, 3]), **grid)
    assert y.tolist() == [-0.5, 0.5]


def test_save_points_a_quantized_state_to_its_own_method(tmp_path):
    state = quant.UniformQuantizer(nn.Linear(2, 2), min_size=0).get_quantized_state()
    with pytest.raises(TypeError, match="its own save"):
        stepgrad.save(state, tmp_path / "state")


def test_forward_of_a_prepared_model_quantizes_its_activations(model, images):
    x = images[0]
    for net in (model, nn.Linear(8, 2)):
        quant.prepare(net, x, activation_bits=2, input_bits=2).forward(x)
        assert net.eval().forward(x).equal(quant.convert(net)(x))


def test_layers_with_inplace_train_and_convert_to_the_same_bits(images, train):
    class Net(nn.Module):
        def __init__(self, inplace):
            super().__init__()
            self.stem = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU6(inplace))
            self.conv, self.relu = nn.Conv2d(4, 4, 1), nn.ReLU(inplace)
            self.head = nn.Sequential(nn.Dropout(0.1, inplace), nn.Linear(4, 2))

        def forward(self, x):
            x = self.stem(x)
            x = nn.functional.adaptive_avg_pool2d(self.relu(self.conv(x) + x), 1)
            x = x.flatten(1)
            return self.head(x)

    def trained(inplace):
        stepgrad.manual_seed(0)
        return train(quant.prepare(Net(inplace), images[0]), *images, steps=3)

    assert assert_converts(trained(True), images[0])(images[0]).equal(trained(False)(images[0]))


@pytest.mark.parametrize("recipe", [quant.learned, quant.per_group(4), quant.ternary()])
def test_a_model_pickles_with_the_librarys_recipes(recipe, model, images):
    quant.prepare(model, images[0], weight_bits=2, weight_quantizer=recipe)(images[0])
    assert pickle.loads(pickle.dumps(model.eval()))(images[0]).equal(model(images[0]))


def test_export_c_names_the_kinds_of_input_as_python_takes_them(model, images):
    quant.prepare(model, images[0])(images[0])
    with pytest.raises(ValueError, match="each input: pixels, pcm, codes or indices"):
        quant.to_c(quant.convert(model), "model")


def test_a_forward_from_a_mixin_quantizes_its_activations_too(images):
    class Mixin:
        def forward(self, x):
            return self.layer(x)

    class Net(Mixin, nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(8, 2)

    model = quant.prepare(Net(), images[0], input_bits=2)
    model(images[0])
    assert model.eval().forward(images[0]).equal(model(images[0]))


def test_the_c_export_replaces_only_an_earlier_export(model, images, tmp_path):
    quant.prepare(model, images[0])(images[0])
    integer, inputs = quant.convert(model), [quant.CInput("pixels")]
    quant.export_c(integer, tmp_path / "model", inputs)
    quant.export_c(integer, tmp_path / "model", inputs)
    (tmp_path / "model.h").write_text("int mine;")
    with pytest.raises(OSError, match="not an earlier export"):
        quant.export_c(integer, tmp_path / "model", inputs)
    assert (tmp_path / "model.h").read_text() == "int mine;"
