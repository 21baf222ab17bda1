#include <cmath>
#include <stepgrad/quant/precision/knapsack.hpp>

#include "support/small_task.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

TEST_CASE("the measures of damage have their closed forms") {
  const Tensor even = zeros({3, 1, 2});
  const Tensor skewed = tensor({std::log(3.0), 0.0}).expand({3, 1, 2});
  CHECK(quant::squared_error(skewed, even) == Approx(std::log(3) * std::log(3) / 2));
  CHECK(quant::divergence(skewed, even) == Approx(std::log(4.0 / 3) / 2));
}

TEST_CASE("a layer's sensitivity is the error of a model in which only it is quantized") {
  const SmallTask task;
  auto model = SmallTask::model();
  task.train(model);
  const Tensor reference = model.eval()(task.x);
  auto alone = nn::clone(model);
  const quant::Override narrow{.pattern = "4", .weight_bits = 2};
  quant::prepare(alone, task.x,
                 {.weight_bits = quant::unquantized,
                  .activation_bits = quant::unquantized,
                  .overrides = {narrow}});
  quant::calibrate(alone, task.x);
  quant::prepare(model, task.x, {.overrides = {narrow}});
  quant::calibrate(model, task.x);
  quant::quantized_tensors(model)[0].quantizer->enable_fake_quant(false);
  const Tensor before = model(task.x);

  const auto found = quant::sensitivity(model.train(), split(task.x, 50));
  REQUIRE(found.size() == quant::quantized_tensors(model).size() - 1);
  CHECK(found[0].quantized.tensor == "4.weight");
  CHECK(found[0].damage == Approx(mean(square(alone(task.x) - reference)).item()).epsilon(1e-3));
  CHECK(found[0].changed ==
        Approx(mean((argmax(alone(task.x), 1) != argmax(reference, 1)).to(float64)).item()));
  CHECK(found.back().damage > 0);
  CHECK_THAT(quant::to_string(found), mentions("4.weight_fake_quant     2"));
  CHECK(quant::sensitivity(model, task.x, {.activations = false}).size() == 2);

  const auto failing = [](const Tensor&, const Tensor&) { return NAN; };
  CHECK_THROWS_WITH(quant::sensitivity(model, task.x, {failing}), mentions("finite"));
  CHECK(model.is_training());
  check_equal(model.eval()(task.x), before);
}

TEST_CASE("the knapsack's choice is that of trying every one") {
  manual_seed(0);
  for (int trial = 0; trial < 30; ++trial) {
    std::vector<std::vector<quant::Alternative>> lists(5);
    for (auto& list : lists) {
      for (int i = 0; i < 3; ++i)
        list.push_back({randint(1, 40, {}).item<int64_t>(), rand({}).item()});
    }
    const auto total = [&](const std::vector<size_t>& choices) {
      quant::Alternative sum{};
      for (size_t i = 0; i < lists.size(); ++i)
        sum = {sum.bytes + lists[i][choices[i]].bytes, sum.damage + lists[i][choices[i]].damage};
      return sum;
    };
    const int64_t budget = 30 + 3 * trial;
    double least_damage = INFINITY;
    int64_t least_bytes = INT64_MAX;
    for (size_t n = 0; n < 243; ++n) {
      const auto sum = total({n % 3, n / 3 % 3, n / 9 % 3, n / 27 % 3, n / 81});
      if (sum.bytes <= budget) least_damage = std::min(least_damage, sum.damage);
      least_bytes = std::min(least_bytes, sum.bytes);
    }
    const auto chosen = total(quant::solve_knapsack(lists, budget));
    CHECK(chosen.bytes <= std::max(budget, least_bytes));
    if (least_bytes <= budget) CHECK(chosen.damage == least_damage);
  }
}

TEST_CASE("a knapsack with more sums than it can keep stays near the best") {
  std::vector<std::vector<quant::Alternative>> lists;
  lists.reserve(24);
  for (int i = 0; i < 24; ++i) lists.push_back({{0, std::exp2(i)}, {1 << i, 0}});
  const std::vector<size_t> choices = quant::solve_knapsack(lists, 10'000'000);
  int64_t bytes = 0;
  for (int i = 0; i < 24; ++i) bytes += lists[i][choices[i]].bytes;
  CHECK(bytes <= 10'000'000);
  CHECK(bytes > 9'900'000);
}

TEST_CASE("mixed precision fills a budget, converts, and its options load its state") {
  const SmallTask task;
  auto model = SmallTask::model();
  task.train(model);
  const Tensor reference = model.eval()(task.x);
  // Three weights with a scale for each output channel; their biases, and batch norm.
  const int64_t rest = 4 * (6 + 19 + 4) + 4 * (6 + 19 + 4 + 12);
  const int64_t weights = 108 + 456 + 76;
  CHECK_THROWS_WITH(quant::prepare_within(model, 100, task.x),
                    mentions(std::to_string(weights / 4 + rest) + " bytes at its narrowest"));
  check_equal(model(task.x), reference);
  REQUIRE_FALSE(quant::is_prepared(model));

  auto uniform = nn::clone(model);
  quant::prepare(uniform, task.x, {.weight_bits = 4});
  quant::calibrate(uniform, task.x);
  CHECK(quant::model_bytes(uniform) == weights / 2 + rest);
  CHECK(quant::model_size(uniform).item() * (1 << 20) == Approx(weights / 2.0 + rest));
  const int64_t budget = quant::model_bytes(uniform) + 50;
  const quant::PrepareOptions chosen = quant::prepare_within(model, budget, task.x);
  CHECK(quant::model_bytes(model) <= budget);
  CHECK(quant::squared_error(model(task.x), reference) <
        quant::squared_error(uniform(task.x), reference));
  check_equal(quant::convert(model)(task.x), model(task.x));
  auto loaded = task.prepared(chosen);
  nn::load_state_dict(loaded, nn::state_dict(model));
  check_equal(loaded.eval()(task.x), model(task.x));

  const auto file_size = [](nn::Module& prepared) { return quant::convert(prepared).file_size(); };
  const int64_t file_budget = file_size(uniform);
  quant::unprepare(model);
  quant::prepare_within(model, file_budget, task.x,
                        {.prepare = {.overrides = {{"0", 7}}}, .size = file_size});
  CHECK(file_size(model) <= file_budget);
  CHECK(quant::quantized_tensors(model)[0].quantizer->bits() == 7);
}
