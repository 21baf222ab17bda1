#include <cmath>

#include "support/small_task.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using quant::OscillationFakeQuantize;

namespace {

/// For one row of weights, on the codes -4 to 3 with a step of 0.5.
OscillationFakeQuantize on_halves(int64_t count, const quant::OscillationOptions& options) {
  OscillationFakeQuantize quantizer({3, {1, count}, 0}, options);
  quantizer.set_grid(tensor({0.5}), tensor({0.0}));
  return quantizer;
}

/// The paper's algorithm, for one weight.
struct PaperWeight {
  double step(double code, double momentum, double threshold) {
    if (frozen) code = last;
    const double change = code - last;
    frequency = momentum * (change * direction < 0 ? 1 : 0) + (1 - momentum) * frequency;
    if (change != 0) direction = change;
    if (!frozen && frequency > threshold) {
      frozen = true;
      code = std::nearbyint(average);
    }
    average = momentum * code + (1 - momentum) * average;
    return last = code;
  }
  double last, average, direction = 0, frequency = 0;
  bool frozen = false;
};

}  // namespace

TEST_CASE("tracking and freezing follow the paper's algorithm") {
  const bool freezing = GENERATE(false, true);
  on_every_isa([&] {
    manual_seed(1);
    constexpr int count = 37, steps = 50;
    auto quantizer = on_halves(
        count,
        {.momentum = 0.1, .freezing = freezing, .first_threshold = 0.5, .last_threshold = 0.3});
    const Tensor centre = randn({1, count}), spread = linspace(0, 0.4, count);
    std::vector<PaperWeight> paper;
    for (int step = 0; step < steps; ++step) {
      const double progress = step / (steps - 1.0);
      const double threshold = freezing ? 0.4 + 0.1 * std::cos(M_PI * progress) : 2;
      quant::set_progress(quantizer, progress);
      const Tensor weight = centre + spread * randn({count});
      std::vector<double> codes = clamp(round(weight * 2), -4, 3).to_vector<double>();
      for (int i = 0; i < count; ++i) {
        if (step == 0) paper.push_back({codes[i], codes[i]});
        codes[i] = paper[i].step(codes[i], 0.1, threshold);
      }
      check_close(quantizer(weight).flatten() * 2, tensor(codes).to(float32));
    }
    double frozen = 0, oscillating = 0;
    for (int i = 0; i < count; ++i) {
      CHECK((*quantizer.frequency)[0][i].item() == Approx(paper[i].frequency).margin(1e-6));
      frozen += paper[i].frozen ? 1 : 0;
      oscillating += paper[i].frequency > 0.005 && !paper[i].frozen ? 1 : 0;
    }
    CHECK((frozen > 0) == freezing);
    CHECK(quantizer.frozen_share() == Approx(frozen / count));
    CHECK(quantizer.oscillating_share() == Approx(oscillating / count));
  });
}

TEST_CASE("a frozen weight keeps its code as the scale moves, and gets no gradient") {
  auto quantizer = on_halves(2, {.freezing = true});
  for (const double first : {1.1, 1.3, 1.1, 1.3}) quantizer(tensor({first, 0.5}).reshape({1, 2}));
  check_equal(*quantizer.frozen, tensor({1.0, 0.0}).reshape({1, 2}));

  quantizer.set_grid(tensor({0.25}), tensor({0.0}));
  const Tensor weight = tensor({-0.7, 0.5}).reshape({1, 2}).detach().requires_grad_();
  const Tensor before = quantizer.frequency->clone();
  const Tensor rounded = quantizer.eval()(weight);
  check_equal(rounded.flatten(), tensor({0.5, 0.5}));
  check_equal(*quantizer.frequency, before);
  sum(rounded).backward();
  check_equal(weight.grad().flatten(), tensor({0.0, 1.0}));
  CHECK(quantizer.scale->grad().item() == 2);
}

TEST_CASE("dampening is the squared distance to the level, within the grid, on a cosine schedule") {
  auto quantizer = on_halves(4, {.dampening = 3});
  const Tensor weight = tensor({0.2, 0.9, 1.6, -7.0}).reshape({1, 4}).detach().requires_grad_();
  const Tensor term = quantizer.penalty(weight);
  CHECK(term.item() == Approx(3 * (0.04 + 0.01)));
  (term * 2).backward();
  check_close(weight.grad().flatten(), 2 * 3 * 2 * tensor({0.2, -0.1, 0.0, 0.0}));
  CHECK_FALSE(quantizer.scale->grad().defined());
  quant::set_progress(quantizer, 1.0 / 3);
  CHECK(quantizer.penalty(weight).item() == Approx(term.item() / 4));
  CHECK_THROWS_WITH(quant::set_progress(quantizer, 2), mentions("from 0 to 1"));
}

TEST_CASE("dampening and freezing train, resume and convert, with fewer oscillations") {
  const SmallTask task;
  const auto oscillating = [&](quant::OscillationOptions options) {
    options.momentum = 0.1;
    auto model = task.check_trains_and_resumes(
        {.weight_bits = 3, .weight_quantizer = quant::oscillation_control(options)});
    check_equal(quant::convert(model)(task.x), model(task.x));
    const auto& entry = quant::quantized_tensors(model)[1];
    return entry.quantizer.as<OscillationFakeQuantize>()->oscillating_share();
  };
  const double untreated = oscillating({});
  CHECK(oscillating({.dampening = 0.1}) < untreated);
  CHECK(oscillating({.freezing = true, .last_threshold = 0.05}) < untreated);
}

TEST_CASE("the penalty is 0 without quantizers, before the first batch, and while they are off") {
  const SmallTask task;
  auto model = SmallTask::model();
  CHECK(quant::penalty(model).item() == 0);
  const auto recipe = quant::oscillation_control({.dampening = 1});
  CHECK_THROWS_WITH(quant::prepare(model, task.x, {.activation_quantizer = recipe}),
                    mentions("expected a weight"));
  quant::prepare(model, task.x, {.weight_bits = 2, .weight_quantizer = recipe});
  CHECK(quant::penalty(model).item() == 0);
  model(task.x);
  CHECK(quant::penalty(model).item() > 0);
  quant::enable_fake_quant(model, false);
  CHECK(quant::penalty(model).item() == 0);
}
