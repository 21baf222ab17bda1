#include <cmath>
#include <stepgrad/quant.hpp>

#include "support/fixture.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

nn::Sequential normalized_mlp() {
  manual_seed(0);
  return nn::sequential(nn::Linear(4, 16), nn::BatchNorm1d(16), nn::ReLU(), nn::Dropout(0.5),
                        nn::Linear(16, 3));
}

double input_scale(nn::Module& model) {
  return dynamic_cast<quant::Quantizer&>(model.get_submodule("input_fake_quant"))
      .grid()
      .scale.item();
}

nn::StateDict snapshot(const nn::Module& model) {
  nn::StateDict copy;
  for (const auto& [name, value] : nn::state_dict(model)) copy.set(name, value.clone());
  return copy;
}

/// The names of the state that differs, each followed by a space.
std::string changed(const nn::Module& model, const nn::StateDict& before) {
  std::string names;
  for (const auto& [name, value] : nn::state_dict(model)) {
    if (!equal(value, before.at(name))) names += name + " ";
  }
  return names;
}

Tensor up_to(double high) { return linspace(0, high, 32).reshape({8, 4}); }

}  // namespace

TEST_CASE("calibration covers every batch in any order, and forgets earlier data") {
  auto model = normalized_mlp();
  quant::prepare(model, up_to(1));
  quant::calibrate(model, {up_to(1), up_to(5), up_to(2)});
  CHECK(input_scale(model) == Approx(5.0 / 255));
  quant::calibrate(model, {up_to(2), up_to(1)});
  CHECK(input_scale(model) == Approx(2.0 / 255));
  model(up_to(102));  // Training goes on with the moving average.
  CHECK(input_scale(model) == Approx(3.0 / 255));
}

TEST_CASE("calibration changes only quantizers, and keeps modes and switches") {
  auto model = normalized_mlp();
  auto exact = nn::clone(model);
  quant::prepare(model, up_to(1));
  quant::enable_observers(model, false);
  model[3]->eval();
  const nn::StateDict before = snapshot(model);
  const Tensor x = randn({64, 4});
  quant::calibrate(model, x);
  CHECK_THAT(changed(model, before),
             mentions("scale") && !mentions("running") && !mentions("observer_enabled"));
  CHECK((model.is_training() && model[1]->is_training() && !model[3]->is_training()));
  check_close(model.eval()(x), exact.eval()(x), 0, 0.03);
}

TEST_CASE("a calibration that fails keeps the earlier grids") {
  const int bits = GENERATE(4, 8);
  auto model = normalized_mlp();
  quant::prepare(model, up_to(1), {.weight_bits = bits, .activation_bits = bits});
  quant::calibrate(model, up_to(1));
  const nn::StateDict before = snapshot(model);
  CHECK_THROWS_WITH(quant::calibrate(model, {up_to(9), full({8, 4}, NAN)}),
                    mentions("input_fake_quant") && mentions("NaN"));
  CHECK_THROWS_WITH(quant::calibrate(model, std::vector<Tensor>{}), mentions("no data"));
  CHECK_THROWS_WITH(quant::calibrate(model, zeros({0, 4})), mentions("no data"));
  CHECK(changed(model, before).empty());
  CHECK(model.is_training());
  auto plain = normalized_mlp();
  CHECK_THROWS_WITH(quant::calibrate(plain, up_to(1)), mentions("prepare"));
}

TEST_CASE("a quantizer that no batch reaches keeps its grid") {
  struct Branches : nn::Module {
    nn::Child<quant::FakeQuantize> small = register_module("small", quant::FakeQuantize());
    nn::Child<quant::FakeQuantize> large = register_module("large", quant::FakeQuantize());
    Tensor forward(const Tensor& x) override { return x.numel() < 10 ? small(x) : large(x); }
  } model;
  quant::calibrate(model, {tensor({0.0, 255.0}), up_to(1)});
  quant::calibrate(model, up_to(2));
  CHECK(model.small->observer->max_val->item() == 255);
  CHECK(model.large->observer->max_val->item() == 2);
}

TEST_CASE("calibration takes the first batches of a loader and leaves it alone") {
  auto model = normalized_mlp();
  quant::prepare(model, up_to(1));
  const nn::DataLoader loader(cat({up_to(1), up_to(2), up_to(3)}), {}, {.batch_size = 8});
  quant::calibrate(model, {loader, 2});
  CHECK(input_scale(model) == Approx(2.0 / 255));
  quant::calibrate(model, loader);
  CHECK(input_scale(model) == Approx(3.0 / 255));
  CHECK(loader.epoch() == 0);
}

TEST_CASE("a frozen model trains without moving grids or statistics") {
  auto model = normalized_mlp();
  quant::prepare(model, up_to(1));
  model(up_to(1));
  quant::freeze(model);
  const nn::StateDict before = snapshot(model);
  sum(model.train()(up_to(50))).backward();
  CHECK(changed(model, before).empty());
  CHECK(model.parameters()[0].grad().defined());
}

TEST_CASE("re-estimating batch norm uses quantized weights and moves no grid") {
  auto model = normalized_mlp();
  quant::prepare(model, up_to(1), {.weight_bits = 2});
  const Tensor x = randn({64, 4});
  quant::calibrate(model, x);
  const nn::StateDict before = snapshot(model);
  quant::reestimate_batch_norm(model, x);
  CHECK(changed(model, before) == "1.running_mean 1.running_var 1.num_batches_tracked ");
  model.eval();
  const Tensor sums = (*model[0])(model.get_submodule("input_fake_quant")(x));
  check_close(model[1].as<nn::BatchNorm1d>()->running_var, var(sums, 0), 1e-4);
}

TEST_CASE("each recipe quantizes a model close to its float function") {
  const quant::PrepareOptions options = GENERATE(
      quant::PrepareOptions{.activation_quantizer = quant::observed_by<quant::HistogramObserver>()},
      quant::PrepareOptions{
          .weight_quantizer = quant::observed_by<quant::HistogramObserver>(256),
          .activation_quantizer = quant::observed_by<quant::PercentileObserver>()},
      quant::PrepareOptions{.weight_quantizer = quant::per_group(3)},
      quant::PrepareOptions{.activation_quantizer = quant::dynamic},
      quant::PrepareOptions{.activation_quantizer = quant::dynamic_per_row});
  auto model = normalized_mlp();
  const Tensor x = randn({256, 4});
  const Tensor exact = model.eval()(x);
  quant::prepare(model, x, options);
  quant::calibrate(model, x);
  check_close(model(x), exact, 0, 0.03);
  CHECK(!equal(model(x), exact));
}
