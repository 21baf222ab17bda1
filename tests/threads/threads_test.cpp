// These are also for ThreadSanitizer. Catch2's assertions are not thread-safe, so threads only
// compute, and the results are compared afterwards.
#include <future>

#include "support/random_model.hpp"
#include "support/scratch.hpp"
#include "support/small_task.hpp"
#include "zoo/workloads.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

using Results = std::vector<Tensor>;

/// Runs `job(0)`, `job(1)` and so on all at once, and then one after another. That order leaves
/// whatever is made on first use to the threads.
void check_same_as_serial(int jobs, const std::function<Results(int)>& job) {
  std::promise<void> start;
  const std::shared_future<void> started = start.get_future();
  std::vector<std::future<Results>> threads(jobs);
  for (int i = 0; i < jobs; ++i) {
    threads[i] = std::async(std::launch::async, [&job, started, i] {
      started.wait();
      return job(i);
    });
  }
  start.set_value();
  for (const auto& thread : threads) thread.wait();
  for (int i = 0; i < jobs; ++i) {
    INFO("job " << i);
    const Results found = threads[i].get(), expected = job(i);
    REQUIRE(found.size() == expected.size());
    for (size_t j = 0; j < found.size(); ++j) check_equal(found[j], expected[j]);
  }
}

}  // namespace

TEST_CASE("one integer model serves many threads") {
  RandomModel random = random_model(GENERATE(range(0, 12)));
  const quant::IntegerModel model = quant::convert(random.model);
  const Tensor shared = random.inputs(5);
  check_same_as_serial(4, [&](int job) {
    Results results{model(shared)};
    for (const int64_t batch : {1, 3, 70}) results.push_back(model(random.inputs(batch, job)));
    return results;
  });
}

TEST_CASE("one integer model with float parts serves many threads") {
  manual_seed(0);
  auto model = nn::sequential(nn::Conv2d(2, 8, 3), nn::MaxPool2d(2), nn::Flatten(), nn::RMSNorm(8),
                              nn::Linear(8, 8), nn::Softmax(1), nn::Linear(8, 3));
  const Tensor x = randn({6, 2, 4, 4});
  quant::prepare(model, x, {.overrides = {{"4", 12}}});
  model(x);
  const quant::IntegerModel integer = quant::convert(model, {.allow_float = true});
  REQUIRE_FALSE(integer.float_parts().empty());
  check_same_as_serial(4, [&](int job) { return Results{integer(x), integer(x * job)}; });
}

TEST_CASE("separate models train in separate threads, on the same data") {
  const SmallTask task;
  const Scratch scratch;
  const std::array methods{"", "", "recommended", "observed", "stochastic", "diffq"};
  check_same_as_serial(methods.size(), [&](int job) {
    manual_seed(job);
    auto model = nn::sequential(nn::Conv2d(2, 8, 3, {.padding = 1}), nn::BatchNorm2d(8), nn::ReLU(),
                                nn::MaxPool2d(2), nn::Flatten(), nn::Dropout(0.2),
                                nn::Linear(32, 16), nn::LayerNorm(16), nn::Linear(16, 4));
    const bool quantized = *methods[job] != '\0';
    if (quantized) quant::prepare(model, task.x, quant::options_for_method(methods[job], 4, 4));
    nn::DataLoader loader(task.x, task.y,
                          {.batch_size = 16, .shuffle = true, .transform = [](const Tensor& x) {
                             return nn::random_horizontal_flip(x);
                           }});
    nn::AdamW adam(model.parameters(), {.lr = 0.01});
    nn::SGD sgd(model.parameters(), {.lr = 0.01, .momentum = 0.9});
    nn::Optimizer& optimizer = job % 2 == 0 ? static_cast<nn::Optimizer&>(adam) : sgd;
    nn::CosineAnnealingLR schedule(optimizer, 3);
    for (; loader.epoch() < 3; schedule.step()) {
      for (const auto& [x, y] : loader) {
        optimizer.zero_grad();
        (nn::cross_entropy(model(x), y) + quant::penalty(model)).backward();
        optimizer.step();
      }
      nn::save(model, scratch.path("latest"));  // All write one file, which is always whole.
      load_safetensors(scratch.path("latest"));
      empty_cache();
    }
    Results results{model.eval()(task.x).detach()};
    if (quantized) results.push_back(quant::convert(model)(task.x));
    for (const auto& [name, value] : nn::state_dict(model)) results.push_back(value);
    return results;
  });
  CHECK(scratch.names() == std::vector<std::string>{"latest"});
}

TEST_CASE("threads whose models are large enough for teams of their own") {
  const std::array names{"cnn", "resnet8", "dscnn"};
  check_same_as_serial(names.size(), [&](int job) {
    manual_seed(job);
    const auto& workload = zoo::workload(names[job]);
    Shape shape = workload.example_shape;
    shape.insert(0, 4);
    const Tensor x = randn(shape);
    const auto model = workload.make_model();
    quant::prepare(*model, x, {.weight_bits = 4, .activation_bits = 4});
    (*model)(x).sum().backward();
    Results results{quant::convert(*model)(x)};
    for (const Tensor& parameter : model->parameters()) {
      if (parameter.grad().defined()) results.push_back(parameter.grad());
    }
    return results;
  });
}
