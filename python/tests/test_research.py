import pickle

import pytest
import stepgrad
from stepgrad import nn, quant


def test_a_teacher_stays_as_the_model_was(model, images):
    x, y = images
    teacher, before = nn.Teacher(model, alpha=0.25), model.eval()(x)
    model.fc.weight.data.mul_(2)
    assert teacher(x).equal(before) and not teacher(x).requires_grad
    expected = 0.75 * nn.functional.cross_entropy(before, y)
    assert teacher.loss(before, x, y).item() == pytest.approx(expected.item(), abs=1e-6)


def test_sensitivity_finds_the_narrow_layer(model, images):
    quant.prepare(model, images[0], overrides=[quant.Override("fc", weight_bits=2)])
    quant.calibrate(model, images[0])
    for damage in ("squared_error", "divergence", lambda a, b: (a - b).abs().max()):
        worst = quant.sensitivity(model, images[0], damage=damage)[0]
        assert worst.quantized.quantizer is model.fc.weight_fake_quant


def test_mixed_precision_meets_its_budget_and_can_be_repeated(model, images):
    other = pickle.loads(pickle.dumps(model))
    widest = quant.model_bytes(quant.prepare(other, images[0]))
    options = quant.prepare_within(model, widest - 100, [images], size=quant.model_bytes)
    assert quant.model_bytes(model) <= widest - 100
    quant.prepare(quant.unprepare(other), images[0], **vars(options))
    other.load_state_dict(model.state_dict())
    assert other.eval()(images[0]).equal(model.eval()(images[0]))


def test_a_python_quantizer_has_a_penalty_and_a_schedule():
    class Shrinking(quant.Quantizer):
        def set_progress(self, progress):
            self.strength = progress

        def penalty(self, weight):
            return self.strength * weight.square().sum()

    layer = quant.prepare(nn.Linear(2, 2), None, 8, 32, weight_quantizer=lambda _: Shrinking())
    quant.set_progress(layer, 0.5)
    quant.penalty(layer).backward()
    assert stepgrad.allclose(layer.weight.grad, layer.weight)


def test_a_size_penalty_narrows_learned_widths(model, images):
    float_model = pickle.loads(pickle.dumps(model))
    recipe = quant.diffq(size_penalty=1e4, group_size=8, speed=10)
    quant.prepare(model, images[0], 8, quant.unquantized, weight_quantizer=recipe)
    before = quant.model_size(model).item()
    optimizer = stepgrad.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(10):
        optimizer.zero_grad()
        (nn.functional.cross_entropy(model(images[0]), images[1]) + quant.penalty(model)).backward()
        optimizer.step()
    assert model.fc.weight_fake_quant.widths().mean() < 7 and quant.model_size(model) < before
    quant.restore_quantized_state(float_model, quant.quantized_state(model.eval()))
    assert float_model.eval()(images[0]).allclose(model(images[0]), atol=1e-5)


def test_a_weight_that_oscillates_is_frozen():
    quantizer = quant.OscillationFakeQuantize(quant.Target(4, (1, 2), 0), freezing=True)
    quantizer.set_grid(stepgrad.ones(1), stepgrad.zeros(1))
    for step in range(20):
        quantizer(stepgrad.tensor([[0.4 + 0.2 * (step % 2), 3.0]], requires_grad=True))
    assert quantizer.frozen_share() == 0.5 and quantizer.frozen.flatten().tolist() == [1, 0]


def test_values_go_to_the_nearest_of_a_format():
    e2m1 = pickle.loads(pickle.dumps(quant.mxfp4().scaled("none")))
    x = stepgrad.tensor([0.7, 2.5, 5.1, -9.0])
    assert quant.round_to_format(x, e2m1).tolist() == [0.5, 2, 6, -6]
    own = quant.Format("own", [-1, 0.25, 1], scaling="none")
    layer = quant.prepare(
        nn.Linear(4, 4, False), None, 8, 32, weight_quantizer=quant.simulated(own)
    )
    assert set(layer(stepgrad.eye(4)).unique().tolist()) <= {-1, 0.25, 1}
