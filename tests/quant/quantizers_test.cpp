// Observers, and the observed and learnable fake-quantize modules.
#include <cfloat>
#include <cmath>
#include <stepgrad/quant.hpp>

#include "support/trials.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using namespace stepgrad::quant;

namespace {

Grid grid_after(const Tensor& x, const GridSpec& spec = {}) {
  MinMaxObserver observer(spec);
  observer(x);
  return observer.calculate_qparams();
}

Inputs copy_of_state(const nn::Module& module) {
  Inputs copies;
  for (const auto& [name, value] : nn::state_dict(module)) copies.push_back(value.detach().clone());
  return copies;
}

}  // namespace

TEST_CASE("min-max observers agree with PyTorch") {
  const Fixture fixture("quantizers");
  const nn::Named<nn::Child<Observer>> observers{
      {"affine", MinMaxObserver()},
      {"signed", MinMaxObserver({.dtype = int8})},
      {"symmetric", MinMaxObserver({.dtype = int8, .scheme = Scheme::symmetric})},
      {"unsigned_symmetric", MinMaxObserver({.scheme = Scheme::symmetric})},
      {"reduced", MinMaxObserver({.dtype = int8, .reduce_range = true})},
      {"four_bits", MinMaxObserver({.quant_max = 15})},
      {"channel", MinMaxObserver({.axis = 1})},
      {"channel_symmetric",
       MinMaxObserver({.dtype = int8, .scheme = Scheme::symmetric, .axis = -1})},
      {"channel_float", MinMaxObserver({.scheme = Scheme::float_zero_point, .axis = 1})},
      {"moving", MovingAverageMinMaxObserver()},
      {"moving_channel", MovingAverageMinMaxObserver({.axis = 1}, 0.25)}};
  on_every_isa([&] {
    for (const auto& [name, observer] : observers) {
      INFO(name);
      observer->reset();
      for (int64_t i = 0; i < 5; ++i) observer(arranged_somehow(fixture["batches"][i]));
      check_close(observer->calculate_qparams().scale, fixture[name + "/scale"], 2e-7, 0);
      check_close(observer->calculate_qparams().zero_point, fixture[name + "/zero_point"], 2e-7, 0);
    }
  });
}

TEST_CASE("any finite data gives a usable grid") {
  const auto check = [](const Tensor& x, float scale, int zero) {
    CHECK(grid_after(x).scale.item<float>() == scale);
    CHECK(grid_after(x).zero_point.item() == zero);
  };
  check(tensor({3.0, 3.0}), 3.F / 255, 0);
  check(tensor({-3.0, -3.0}), 3.F / 255, 255);
  check(tensor({-1.0, 1.0}), 0.0078431377F, 127);
  for (const Scheme scheme : {Scheme::affine, Scheme::symmetric, Scheme::float_zero_point}) {
    check_equal(fake_quantize(zeros({3}), grid_after(zeros({3}), {.scheme = scheme})), zeros({3}));
    for (const Tensor& x : {tensor({-FLT_MAX, FLT_MAX}), tensor({1e-44}), tensor({-1e38, 3e38})}) {
      const auto scale = grid_after(x, {.scheme = scheme, .quant_max = 3}).scale.item<float>();
      CHECK((scale > 0 && std::isfinite(scale)));
    }
  }
}

TEST_CASE("an observer keeps a range for each group") {
  MinMaxObserver observer({.axis = 0, .group_size = 2});
  observer(tensor({1.0, 2.0, 3.0, -4.0, 5.0, -6.0}).reshape({2, 3}));
  check_equal(observer.min_val, tensor({1.0, 3.0, -4.0, -6.0}));
  check_equal(observer.max_val, tensor({2.0, 3.0, 5.0, -6.0}));
}

TEST_CASE("an observer refuses bad data and stays as it was") {
  MinMaxObserver observer({.axis = 0});
  observer(zeros({0, 2}));
  CHECK_THROWS_WITH(observer.calculate_qparams(), mentions("no data"));
  observer(tensor({1.0, 2.0}));
  CHECK_THROWS_WITH(observer(tensor({9.0, NAN})), mentions("NaN"));
  CHECK_THROWS_WITH(observer(tensor({9.0, INFINITY})), mentions("infinity"));
  CHECK_THROWS_WITH(observer(tensor({9.0, 9.0, 9.0})), mentions("earlier tensors had 2"));
  check_equal(observer.max_val, tensor({1.0, 2.0}));
  CHECK_THROWS_AS(MovingAverageMinMaxObserver({}, 0), ValueError);
  CHECK_THROWS_AS(MinMaxObserver({.group_size = 4}), ValueError);
}

TEST_CASE("the MSE observer finds the best uniform step for a Gaussian") {
  manual_seed(1);
  // Max, "Quantizing for minimum distortion" (1960): 1.224 for 3 levels and 0.6508 for 7.
  for (const auto& [most, step] : {std::pair{1, 1.224}, {3, 0.6508}}) {
    MseObserver observer(
        {.scheme = Scheme::symmetric, .quant_min = -most, .quant_max = most, .axis = 1});
    observer(randn({20'000, 2}) * tensor({1.0, 10.0}));
    check_close(observer.calculate_qparams().scale, tensor({step, 10 * step}), 0.06);
  }
}

TEST_CASE("FakeQuantize follows PyTorch through all its switches") {
  const Fixture fixture("quantizers");
  FakeQuantize module(MovingAverageMinMaxObserver({.quant_max = 15}, 0.5));
  const std::vector<std::pair<bool, bool>> switches{
      {true, true}, {false, true}, {true, false}, {false, false}, {true, true}};
  for (int i = 0; i < 5; ++i) {
    module.enable_observer(switches[i].first);
    module.enable_fake_quant(switches[i].second);
    check_close(module(fixture["batches"][i]), fixture["observed/" + std::to_string(i)]);
    FakeQuantize loaded(MovingAverageMinMaxObserver({.quant_max = 15}, 0.5));
    nn::load_state_dict(loaded, nn::state_dict(module));
    CHECK(std::pair(loaded.observer_enabled(), loaded.fake_quant_enabled()) == switches[i]);
  }
}

TEST_CASE("LearnableFakeQuantize estimates and then learns as PyTorch does") {
  const Fixture fixture("quantizers");
  LearnableFakeQuantize module(MinMaxObserver({.quant_max = 15}),
                               {.warmup_batches = 0, .use_grad_scaling = true});
  for (int i = 0; i < 2; ++i) {
    const Tensor y = module(fixture["batches"][i]);
    check_close(y, fixture["learnable/" + std::to_string(i)]);
    CHECK_FALSE(y.requires_grad());
  }
  module.enable_param_learning();
  const Tensor x = fixture["learning/input0"].requires_grad_();
  const Tensor y = module(x);
  y.backward(fixture["learning/upstream"]);
  check_close(y, fixture["learning/output"]);
  check_close(x.grad(), fixture["learning/grad0"]);
  check_close(module.scale->grad(), fixture["learning/scale_grad"]);
  check_close(module.zero_point->grad(), fixture["learning/zero_point_grad"]);

  module.enable_param_learning(false);
  check_equal(module(x.detach()), y);
  CHECK_FALSE(module(x.detach()).requires_grad());
}

TEST_CASE("a learnable grid warms up, and a symmetric one keeps its zero point") {
  LearnableFakeQuantize module(
      MinMaxObserver({.dtype = int8, .scheme = Scheme::symmetric, .axis = 0}),
      {.channels = 2, .warmup_batches = 2});
  CHECK_THROWS_WITH(module(ones({3})), mentions("channels"));
  module(tensor({1.0, 2.0}));
  CHECK_FALSE(module.is_learning());
  module(tensor({127.5, 1.0}));
  CHECK(module.is_learning());
  sum(module(tensor({1000.0, 1000.0}))).backward();
  check_close(module.grid().scale, tensor({1.0, 2 / 127.5}));
  check_equal(module.scale->grad(), tensor({127.0, 127.0}));
  CHECK_FALSE(module.zero_point->grad().defined());
}

TEST_CASE("evaluation changes no state, and needs data first") {
  const std::vector<nn::Child<Quantizer>> modules{
      FakeQuantize(), LearnableFakeQuantize(MinMaxObserver(), {.warmup_batches = 5})};
  for (const auto& module : modules) {
    CHECK_THROWS_WITH(module->eval()(ones({2})), mentions("no data"));
    module->train()(tensor({0.0, 1.0}));
    const Inputs before = copy_of_state(*module);
    check_close(module->eval()(tensor({0.0, 101.0})), tensor({0.0, 1.0}));
    CHECK(module->grid().scale.item<float>() == 1.F / 255);
    CHECK_THROWS_WITH(module(tensor({0.0, NAN})), mentions("NaN"));
    CHECK_THROWS_WITH(module->train()(tensor({0.0, NAN})), mentions("NaN"));
    check_all_close(copy_of_state(*module), before, 0);
  }
}

TEST_CASE("a learned scale stays positive under a step larger than itself") {
  LearnableFakeQuantize module;
  module.set_grid(tensor({0.001}), zeros({1}));
  nn::Adam optimizer(module.parameters(), {.lr = 0.002});
  sum(module(ones({4}))).backward();
  optimizer.step();
  CHECK(module.grid().scale.item() < 0.001);
  CHECK(module(tensor({0.1})).item() == Approx(0.1).margin(0.001));
}

TEST_CASE("a learned scale that is pushed down for ever stays usable") {
  LearnableFakeQuantize module;
  module.set_grid(tensor({0.001}), zeros({1}));
  nn::Adam optimizer(module.parameters(), {.lr = 0.002});
  for (int step = 0; step < 2000; ++step) {
    optimizer.zero_grad();
    sum(module(ones({4}))).backward();
    optimizer.step();
  }
  CHECK(module.grid().scale.item() == Approx(FLT_EPSILON).epsilon(0.06));
}

TEST_CASE("weight decay leaves scales and zero points alone") {
  LearnableFakeQuantize module;
  module.set_grid(tensor({0.25}), tensor({3.0}));
  nn::AdamW optimizer(module.parameters(), {.weight_decay = 0.1});
  for (const Tensor& parameter : module.parameters()) parameter.set_grad(zeros({1}));
  optimizer.step();
  CHECK(module.scale->item() == 0.25);
  CHECK(module.zero_point->item() == 3);
}

TEST_CASE("observed weights are never clipped, even just after they grow") {
  manual_seed(2);
  const auto quantizer = observed({4, {50, 3}, 0});
  const Tensor weight = randn({50, 3});
  quantizer(weight);
  for (const bool training : {false, true}) {
    const Tensor grown = (weight * 2).requires_grad_();
    const Tensor y = quantizer->train(training)(grown);
    sum(y).backward();
    check_close(amax(abs(y), 1), amax(abs(grown), 1));
    check_equal(grown.grad(), ones({50, 3}));
  }
}

TEST_CASE("a learned grid does not start from a tensor of zeros") {
  quant::LearnableFakeQuantize quantizer;
  check_equal(quantizer(zeros({4})), zeros({4}));
  CHECK_FALSE(quantizer.is_learning());
  const Tensor x = tensor({0.0, 1.0, 2.0, 3.0});
  check_close(quantizer(x), x, 0, 0.01);
  CHECK(quantizer.is_learning());
}

TEST_CASE("a learned grid follows the data for as long as quantization is off") {
  LearnableFakeQuantize quantizer(MinMaxObserver({.quant_max = 15}));
  quantizer.enable_fake_quant(false);
  for (const double largest : {1.5, 150.0, 30.0}) quantizer(tensor({0.0, largest}));
  CHECK(quantizer.grid().scale.item() == 2);
  CHECK_FALSE(quantizer.is_learning());
  quantizer.enable_fake_quant(true);
  quantizer(tensor({0.0, 15.0}));
  CHECK(quantizer.grid().scale.item() == 1);
  CHECK(quantizer.is_learning());
}

TEST_CASE("a range needs as many maxima as minima") {
  CHECK_THROWS_WITH(quant::grid_for_range({}, {zeros({3}), ones({1})}), mentions("3 minima and 1"));
}
