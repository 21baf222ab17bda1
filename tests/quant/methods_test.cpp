// The uniform-grid methods, against their papers' formulas and through a model's whole life.
#include <cmath>
#include <stepgrad/quant.hpp>

#include "support/scratch.hpp"
#include "support/testing.hpp"
#include "support/trials.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using namespace stepgrad::quant;

namespace {

/// A scalar formula at each element, in float64.
Tensor each(const Tensor& x, const std::function<double(double)>& formula) {
  std::vector<double> values = x.to_vector<double>();
  for (double& value : values) value = formula(value);
  return tensor(values).reshape(x.shape()).to(float32);
}

double sign_of(double x) { return x >= 0 ? 1 : -1; }

struct Outcome {
  Tensor value, upstream, grad;
};

Outcome run(nn::Module& quantizer, const Tensor& x) {
  const Inputs results = value_and_gradients([&](const Inputs& v) { return quantizer(v[0]); }, {x});
  return {results[0], upstream_for(x), results[1]};
}

nn::Child<Quantizer> for_weight(const QuantizerFactory& factory, int bits, const Tensor& weight) {
  return factory({bits, weight.shape(), 0});
}

/// It has signed and non-negative activations, and a padded convolution.
nn::Sequential mixed_model() {
  return nn::sequential(nn::Conv2d(1, 6, 3, {.padding = 1}), nn::BatchNorm2d(6),
                        nn::Conv2d(6, 8, 3, {.padding = 1}), nn::BatchNorm2d(8), nn::ReLU(),
                        nn::MaxPool2d(2), nn::Flatten(), nn::Linear(72, 2), nn::BatchNorm1d(2));
}

/// Whether the upper half of an image is the brighter one.
nn::Batch halves(int64_t count) {
  const Tensor labels = randint(0, 2, {count});
  const Tensor rows = (arange(6) < 3).to(float32).reshape({6, 1}) - 0.5;
  return {randn({count, 1, 6, 6}) + (2 * labels - 1).reshape({-1, 1, 1, 1}) * rows * 2, labels};
}

struct Session {
  explicit Session(const PrepareOptions& options) : optimizer(prepared(options), {.lr = 1e-2}) {}
  nn::Trainables prepared(const PrepareOptions& options) {
    prepare(model, zeros({2, 1, 6, 6}), options);
    return model.parameters();
  }
  void train(int steps) {
    for (int step = 0; step < steps; ++step) {
      const auto [x, y] = halves(16);
      optimizer.zero_grad();
      nn::cross_entropy(model(x), y).backward();
      optimizer.step();
    }
  }
  nn::Checkpoint checkpoint() { return {{"model", model}, {"optimizer", optimizer}}; }

  nn::Sequential model = mixed_model();
  nn::Adam optimizer;
};

}  // namespace

TEST_CASE("binary and ternary activations have each surrogate's slope") {
  const auto inside = [](double x) { return std::abs(x) < 1 ? 1.0 : 0.0; };
  const std::vector<std::pair<Surrogate, std::function<double(double)>>> slopes{
      {Surrogate::identity, [](double /*x*/) { return 1.0; }},
      {Surrogate::clipped, inside},
      {Surrogate::triangle, [&](double x) { return inside(x) * (x < 0 ? 2 + 2 * x : 2 - 2 * x); }},
      {Surrogate::tanh, [](double x) { return std::pow(std::cosh(x), -2); }}};
  manual_seed(0);
  const Tensor x = cat({randn({60}) * 1.5, tensor({0.0, -0.0, 0.5, -0.5, 1.0, -1.0, -1e-20})});
  for (const auto& [surrogate, slope] : slopes) {
    BinaryFakeQuantize two({.surrogate = surrogate});
    TernaryFakeQuantize three({.surrogate = surrogate});
    const Outcome a = run(two, x), b = run(three, x);
    check_equal(a.value, each(x, sign_of));
    check_equal(b.value, each(x, [](double v) { return std::abs(v) > 0.5 ? sign_of(v) : 0; }));
    check_close(a.grad, a.upstream * each(x, slope));
    check_close(b.grad, a.grad);
    CHECK(codes_of(two(x.detach().requires_grad_())));
  }
}

TEST_CASE("binary weights are their signs times their mean magnitude") {
  const Tensor weight = tensor({0.1, -0.3, 0.0, 0.4, -0.8, -0.6, 0.2, 0.4}).reshape({2, 4});
  const Tensor signs = each(weight, sign_of);
  const auto with = [&](Scaling scaling) {
    return run(*for_weight(binary({.scaling = scaling}), 1, weight), weight);
  };
  check_close(with(Scaling::per_channel).value, signs * tensor({0.2, 0.5}).unsqueeze(1));
  check_close(with(Scaling::per_tensor).value, signs * 0.35);
  check_equal(with(Scaling::none).value, signs);
  check_equal(with(Scaling::per_channel).grad, upstream_for(weight));
}

TEST_CASE("ternary weights are cut at 0.7 of their mean magnitude") {
  // The threshold is 0.28, and half the scale would be 0.3.
  const Tensor weight =
      tensor({0.29, -0.27, 0.9, -0.61, 0.1, -0.23, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0}).reshape({2, 6});
  const Outcome found = run(*for_weight(ternary(), 2, weight), weight);
  check_close(found.value[0], tensor({0.6, 0.0, 0.6, -0.6, 0.0, 0.0}));
  check_equal(found.value[1], zeros({6}));
  check_equal(found.grad, found.upstream);
}

TEST_CASE("the gaussian step has the least squared error on normal weights") {
  manual_seed(0);
  const Tensor weight = randn({1, 200000}) * 0.03;
  for (int bits = 1; bits <= 7; ++bits) {
    GaussianFakeQuantize quantizer(bits);
    const Outcome found = run(quantizer, weight);
    check_equal(found.grad, found.upstream);
    for (const double factor : {0.9, 1.1}) {
      Grid other = quantizer.grid();
      other.scale = other.scale * factor;
      CHECK(norm(found.value - weight).item() < norm(fake_quantize(weight, other) - weight).item());
    }
  }
}

TEST_CASE("a fitted grid stays while its observer is off") {
  const Tensor weight = tensor({0.29, -0.27, 0.9, -0.61, 0.1, -0.23}).unsqueeze(0);
  TernaryFakeQuantize quantizer({}, 0);
  quantizer(weight);
  quantizer.enable_observer(false);
  check_close(quantizer(weight * 1.05)[0], tensor({0.6, -0.6, 0.6, -0.6, 0.0, 0.0}));
}

TEST_CASE("the default grid of an activation keeps up with its growth, and then learns") {
  manual_seed(0);
  const Tensor x = relu(randn({64, 500}));
  const auto quantizer = recommended({2, x.shape(), {}, true});
  quantizer(x);
  const double start = quantizer->grid().scale.item();
  for (int batch = 1; batch < 99; ++batch) CHECK(!quantizer(x * 100).requires_grad());
  CHECK(quantizer(x * 100).requires_grad());
  CHECK(quantizer->grid().scale.item() == Approx(100 * start).epsilon(0.15));
  CHECK_THROWS_WITH(MseObserver({}, {.averaging_constant = 0}), mentions("averaging_constant"));
  CHECK_THROWS_WITH(MseObserver({}, {.sample_size = 0}), mentions("sample_size"));
}

TEST_CASE("training clips the float weights, and those on the bound still learn") {
  const Tensor start = tensor({-3.0, 0.5, 1.5}).unsqueeze(0);
  const Tensor weight = start.clone().requires_grad_();
  const auto clipping = for_weight(binary(), 1, weight);
  clipping->eval()(weight);
  check_equal(weight, start);
  clipping->train();
  const Tensor penalty = sum(clipping(weight) + clipping(weight));
  penalty.backward();
  check_equal(weight, clamp(start, -1, 1));
  check_equal(weight.grad(), full({1, 3}, 2.0));

  const Outcome unclipped = run(*for_weight(binary({.clip_weights = false}), 1, start), start);
  check_equal(unclipped.grad, unclipped.upstream * tensor({0.0, 1.0, 0.0}));
  CHECK(max(start).item() == 1.5);
}

TEST_CASE("a weight that is not finite is refused, and leaves the scale") {
  const int bits = GENERATE(1, 2);
  const auto quantizer = for_weight(bits == 1 ? binary() : ternary(), bits, ones({1, 2}));
  CHECK_THROWS_WITH(quantizer->grid(), mentions("no data"));
  quantizer(full({1, 2}, 0.5));
  CHECK_THROWS_WITH(quantizer(tensor({0.1, std::nan("")}).unsqueeze(0)), mentions("NaN"));
  CHECK_THROWS_WITH(quantizer(tensor({0.1, HUGE_VAL}).unsqueeze(0)), mentions("infinity"));
  CHECK(quantizer->grid().scale.item() == 0.5);
}

TEST_CASE("PACT's clipping level learns from the clipped values alone") {
  manual_seed(0);
  const Tensor x = randn({200}) * 2;
  constexpr double alpha = 1.5;
  PactFakeQuantize quantizer(2);
  quantizer.set_grid(full({1}, alpha / 3), zeros({1}));
  const Outcome found = run(quantizer, x);
  check_close(found.value, each(x, [](double v) {
                const double y = 0.5 * (std::abs(v) - std::abs(v - alpha) + alpha);
                return std::round(y * 3 / alpha) * alpha / 3;
              }));
  check_equal(found.grad, found.upstream * each(x, [](double v) { return v >= 0 && v < alpha; }));
  // The parameter is alpha / 3.
  const Tensor alpha_grad = sum(found.upstream * each(x, [](double v) { return v >= alpha; }));
  check_close(quantizer.scale->grad()[0] / 3, alpha_grad);
  CHECK(quantizer.alpha().item() == alpha);

  PactFakeQuantize fresh(2);
  CHECK(min(fresh(x)).item() == 0);
}

TEST_CASE("DoReFa's weights and activations follow the paper") {
  manual_seed(0);
  const Tensor x = randn({6, 20});
  for (const int bits : {2, 3, 7}) {
    const double steps = (1 << bits) - 1;
    const auto quantize_k = [&](double r) { return std::round(r * steps) / steps; };
    const double largest = std::tanh(max(abs(x)).item());
    const Outcome weights = run(*for_weight(dorefa, bits, x), x);
    check_close(weights.value, each(x, [&](double w) {
                  return 2 * quantize_k(std::tanh(w) / (2 * largest) + 0.5) - 1;
                }));
    // The rounding counts as the identity, and all else is differentiated.
    const Tensor smooth = x.to(float64).requires_grad_();
    (2 * (tanh(smooth) / (2 * max(abs(tanh(smooth)))) + 0.5) - 1)
        .backward(weights.upstream.to(float64));
    check_close(weights.grad, smooth.grad().to(float32), 1e-4, 1e-5);

    const Outcome activations = run(*dorefa({bits, x.shape(), {}, true}), x);
    check_close(activations.value,
                each(x, [&](double v) { return quantize_k(std::clamp(v, 0.0, 1.0)); }));
    check_equal(activations.grad,
                activations.upstream * each(x, [](double v) { return v > 0 && v < 1; }));
  }
  const Outcome one_bit = run(*for_weight(dorefa, 1, x), x);
  check_close(one_bit.value, each(x, sign_of) * mean(abs(x)));
  check_equal(one_bit.grad, one_bit.upstream);
  check_close(DorefaFakeQuantize(2)(zeros({3})), full({3}, 1.0 / 3));
}

TEST_CASE("a power-of-two scale rounds its exponent, and learns through that") {
  manual_seed(0);
  const Tensor x = randn({3, 50});
  const Tensor latent = tensor({0.17, 0.18, 0.5}), powers = tensor({0.125, 0.25, 0.5});
  PowerOfTwoFakeQuantize quantizer(MseObserver(GridSpec::symmetric({-8, 7}, 0)), {.channels = 3});
  quantizer.set_grid(latent, zeros({3}));
  check_equal(quantizer.grid().scale, powers);
  const Outcome found = run(quantizer, x);
  const Tensor steps = x / powers.unsqueeze(1);
  const auto code = [](double u) { return std::clamp(std::round(u), -8.0, 7.0); };
  check_equal(found.value, each(steps, code) * powers.unsqueeze(1));
  // With t = log2(scale), the paper has dy/dt = 2^round(t) ln 2 times this.
  const Tensor local =
      each(steps, [&](double u) { return code(u) - (code(u) == std::round(u) ? u : 0); });
  check_close(quantizer.scale->grad() * latent, sum(found.upstream * local, {1}) * powers, 1e-4);
}

TEST_CASE("stochastic rounding is unbiased in training, and absent in evaluation") {
  manual_seed(0);
  const bool odd = GENERATE(false, true);
  const CodeRange range = odd ? CodeRange::odd_bits(3) : CodeRange::signed_bits(4);
  StochasticFakeQuantize quantizer(MseObserver(GridSpec::symmetric(range, 0)), {.channels = 2});
  const Tensor scales = tensor({1.0, 0.5}), column = scales.unsqueeze(1);
  quantizer.set_grid(scales, zeros({2}));
  const Tensor x = column * full({20000}, 1.3);
  const Outcome found = run(quantizer, x);
  check_equal(amin(found.value, {1}), scales);
  check_equal(amax(found.value, {1}), scales * (odd ? 3 : 2));
  check_close(mean(found.value, {1}), scales * 1.3, 0.015);  // About 4 standard errors.
  check_equal(found.grad, found.upstream);
  check_equal(quantizer.eval()(x), column * ones({20000}));
}

TEST_CASE("each method learns, resumes from a checkpoint, and converts bit for bit") {
  const auto [name, bits] = GENERATE(table<const char*, int>({{"recommended", 1},
                                                              {"recommended", 2},
                                                              {"observed", 1},
                                                              {"learned", 1},
                                                              {"binary", 1},
                                                              {"ternary", 2},
                                                              {"gaussian", 4},
                                                              {"pact", 2},
                                                              {"dorefa", 1},
                                                              {"dorefa", 3},
                                                              {"power-of-two", 3},
                                                              {"stochastic", 3}}));
  INFO(name << " at " << bits << " bits");
  const PrepareOptions options = options_for_method(name, bits, bits);
  const Scratch scratch;
  manual_seed(0);
  Session first(options), second(options);
  first.train(30);
  first.checkpoint().save(scratch.path("checkpoint"));
  first.train(30);
  second.checkpoint().load(scratch.path("checkpoint"));
  second.train(30);

  const auto [x, y] = halves(200);
  const Tensor evaluated = first.model.eval()(x);
  CHECK(mean((argmax(evaluated, 1) == y).to(float32)).item() > 0.9);
  check_equal(second.model.eval()(x), evaluated);
  convert(first.model).save(scratch.path("model"));
  const auto loaded = IntegerModel::load(scratch.path("model"));
  check_equal(loaded(x), evaluated);
  for (const integer::Layer& layer : loaded.program().layers) {
    if (layer.weight() != nullptr) CHECK(integer::bits_for(*layer.weight()) == bits);
  }
}

TEST_CASE("surrogate gradients reach through evaluation, which stays the integer model") {
  manual_seed(0);
  const auto recipe = binary({.surrogate = Surrogate::triangle});
  Session session({.weight_bits = 1,
                   .activation_bits = 1,
                   .weight_quantizer = recipe,
                   .activation_quantizer = recipe});
  session.train(3);
  const Tensor x = halves(8).x.requires_grad_();
  const Tensor y = session.model.eval()(x);
  check_equal(convert(session.model)(x.detach()), y);
  sum(y).backward();
  CHECK(max(abs(x.grad())).item() > 0);
}

TEST_CASE("each layer can have its own method") {
  Session session({.weight_bits = 1,
                   .activation_bits = 2,
                   .overrides = {{.pattern = "0", .weight_bits = 3, .weight_quantizer = dorefa},
                                 {.pattern = "2", .activation_quantizer = ternary()},
                                 {.pattern = "7", .activation_quantizer = pact}}});
  std::vector<std::string> found;
  for (const Quantized& entry : quantized_tensors(session.model))
    found.push_back(entry.quantizer->method());
  CHECK(found ==
        std::vector<std::string>{"dorefa", "binary", "binary", "observed", "ternary", "pact"});
}

TEST_CASE("methods are found by name") {
  CHECK(method_names().front() == "recommended");
  CHECK_THROWS_WITH(options_for_method("lsq", 4, 4), mentions("'lsq'") && mentions("learned"));
  CHECK_THROWS_WITH(options_for_method("binary", 4, 4), mentions("1-bit"));
  CHECK(options_for_method("binary", 1, unquantized).activation_bits == unquantized);
}
