#include <cmath>
#include <stepgrad/quant.hpp>

#include "support/testing.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using quant::AdaRoundFakeQuantize;

namespace {

quant::Grid unit_grid() { return {ones({1}), zeros({1}), {-2, 1}}; }

nn::Sequential two_linears() {
  return nn::sequential(nn::Linear(32, 24), nn::ReLU(), nn::Linear(24, 8));
}

/// Rounding errors can cancel only where inputs are correlated.
Tensor correlated_inputs(int64_t rows) { return matmul(randn({rows, 4}), randn({4, 32})); }

}  // namespace

TEST_CASE("soft rounding starts at the weight, and hard rounding at its nearest code") {
  const Tensor weight = tensor({-3.2, -1.75, -0.4, 0.0, 0.7, 1.3});
  AdaRoundFakeQuantize quantizer(weight, unit_grid());
  check_close(quantizer.soft_offsets(), weight - floor(weight));
  check_close(quantizer(weight), clamp(weight, -2, 1));
  check_equal(quantizer.eval()(weight), tensor({-2.0, -2.0, 0.0, 0.0, 1.0, 1.0}));
  quantizer.use_soft_rounding(false);
  quantizer.V->detach().fill_(0);
  check_equal(quantizer.train()(weight), tensor({-2.0, -1.0, 0.0, 1.0, 1.0, 1.0}));
  CHECK(codes_of(quantizer(weight)).has_value());
  CHECK_THROWS_WITH(quantizer(ones({2})), mentions("[2]") && mentions("[6]"));
}

TEST_CASE("the offsets, the penalty and their gradients follow their formulas") {
  const Tensor weight = tensor({0.25, 0.5, 1.5});
  AdaRoundFakeQuantize quantizer(weight, unit_grid());
  CHECK(quantizer.rounding_penalty(2).item() == Approx(0.75 + 1 + 1).margin(0.01));
  sum(quantizer(weight)).backward();
  const double s = (0.25 + 0.1) / 1.2;
  check_close(quantizer.V->grad(), tensor({1.2 * s * (1 - s), 0.3, 0.0}));
  quantizer.V->detach().copy_(tensor({-3.0, 3.0, 9.0}));
  CHECK(quantizer.rounding_penalty(2).item() == 0);
}

TEST_CASE("the first weight fixes the grid, at any granularity, and the state reloads") {
  const quant::GridSpec spec =
      GENERATE(quant::GridSpec{.quant_max = 7}, quant::GridSpec{.quant_max = 7, .axis = 1},
               quant::GridSpec{.quant_max = 7, .axis = 0, .group_size = 4});
  manual_seed(0);
  const Tensor weight = randn({3, 5, 2});
  AdaRoundFakeQuantize quantizer(weight.shape(), quant::MinMaxObserver(spec));
  quantizer(weight);
  quantizer(weight * 5);
  AdaRoundFakeQuantize loaded(weight.shape(), quant::MinMaxObserver(spec));
  nn::load_state_dict(loaded, nn::state_dict(quantizer));
  check_equal(loaded.eval()(weight), quant::fake_quantize(weight, grid_for_tensor(spec, weight)));
}

TEST_CASE("adaround beats nearest rounding on new data, and its state loads into a fresh model") {
  const quant::PrepareOptions options =
      GENERATE(quant::PrepareOptions{.weight_bits = 3},
               quant::PrepareOptions{.weight_bits = 3,
                                     .activation_bits = quant::unquantized,
                                     .weight_quantizer = quant::observed},
               quant::PrepareOptions{.weight_bits = 3, .weight_quantizer = quant::per_group(10)});
  manual_seed(0);
  auto model = two_linears();
  const std::vector<Tensor> data = split(correlated_inputs(512), 128);
  const Tensor exact = model(data[3]);
  quant::prepare(model, data[0], options);
  const std::vector<Tensor> batches(data.begin(), data.end() - 1);
  quant::calibrate(model, batches);
  const double nearest = nn::mse_loss(model.eval()(data[3]), exact).item();
  const auto results = quant::adaround(model, batches, {.steps = 300});
  CHECK(nn::mse_loss(model(data[3]), exact).item() < nearest / 2);
  REQUIRE(results.size() == 2);
  CHECK(results[1].weight == "2.weight");
  CHECK(results[1].error < results[1].nearest_error);

  for (const quant::Quantized& entry : quant::quantized_tensors(model)) {
    if (entry.weight->defined()) check_equal(entry.quantizer(*entry.weight), entry.weight);
  }
  for (const auto& parameter : model.parameters())
    CHECK((parameter.requires_grad() && !parameter.grad().defined()));
  auto fresh = two_linears();
  quant::prepare(fresh, data[0], options);
  nn::load_state_dict(fresh, nn::state_dict(model));
  check_equal(fresh.eval()(data[3]), model(data[3]));
  check_equal(quant::convert(fresh, {.allow_float = true})(data[3]), model(data[3]));
}

TEST_CASE("a model with AdaRound quantizers converts with their hard rounding") {
  manual_seed(0);
  auto model = two_linears();
  const Tensor x = randn({16, 32});
  quant::prepare(model, x, {.weight_bits = 3, .weight_quantizer = [](const quant::Target& target) {
                              return AdaRoundFakeQuantize(target.shape,
                                                          quant::MinMaxObserver(spec_for(target)));
                            }});
  model(x);
  const Tensor nearest = model.eval()(x);
  model.get_submodule("0.weight_fake_quant").parameters()[0].detach().fill_(1);
  CHECK(!equal(model(x), nearest));
  check_equal(quant::convert(model)(x), model(x));
}

TEST_CASE("adaround handles attention and tied embeddings") {
  struct Model : nn::Module {
    nn::Child<nn::Embedding> tokens = register_module("tokens", nn::Embedding(12, 16));
    nn::Child<nn::MultiheadAttention> attention =
        register_module("attention", nn::MultiheadAttention(16, 2));
    nn::Child<nn::Linear> head = register_module("head", nn::Linear(16, 12));
    Tensor forward(const Tensor& x) override {
      const Tensor h = tokens(x);
      return head(attention(h, h, h));
    }
  };
  manual_seed(0);
  Model model;
  model.head->weight.tie(model.tokens->weight);
  const Tensor x = randint(0, 12, {16, 6});
  quant::prepare(model, x, {.weight_bits = 3, .activation_bits = quant::unquantized});
  const auto results = quant::adaround(model, x, {.steps = 200});
  REQUIRE(results.size() == 3);
  CHECK(results[1].error < 0.9 * results[1].nearest_error);
  CHECK(results[2].error < 0.9 * results[2].nearest_error);
}

TEST_CASE("an adaround that fails changes nothing") {
  auto model = two_linears();
  const Tensor x = correlated_inputs(32);
  CHECK_THROWS_WITH(quant::adaround(model, x), mentions("prepare"));
  quant::prepare(model, x, {.weight_bits = 3});
  quant::calibrate(model, x);
  const auto before = nn::clone(model);
  CHECK_THROWS_WITH(quant::adaround(model, x, {.steps = 0}), mentions("steps"));
  int calls = 0;
  model[2]->register_forward_hook([&](nn::Call& /*call*/) {
    if (++calls == 5) throw Error("stopped");  // After the first layer is done.
  });
  CHECK_THROWS_WITH(quant::adaround(model, x * 2, {.steps = 50}), mentions("stopped"));
  for (const auto& [name, value] : nn::state_dict(before))
    check_equal(nn::state_dict(model).at(name), value);
  CHECK(model.is_training());
}

TEST_CASE("calibrating again keeps the rounding that adaround chose") {
  auto model = two_linears();
  const Tensor x = correlated_inputs(32);
  quant::prepare(model, x, {.weight_bits = 3});
  quant::adaround(model, x, {.steps = 20});
  const auto& entries = quant::quantized_tensors(model);
  const double input_scale = entries[2].quantizer->grid().scale.item();
  quant::calibrate(model, x * 2);
  for (const int i : {0, 1})
    check_equal(entries[i].quantizer(entries[i].weight), *entries[i].weight);
  CHECK(entries[2].quantizer->grid().scale.item() == Approx(2 * input_scale));
}

TEST_CASE("adaround refuses a quantizer that would move the rounded weights") {
  auto model = two_linears();
  const Tensor x = correlated_inputs(32);
  quant::prepare(model, x, {.weight_bits = 4, .weight_quantizer = quant::dorefa});
  CHECK_THROWS_WITH(quant::adaround(model, x, {.steps = 2}), mentions("0.weight (dorefa)"));
}
