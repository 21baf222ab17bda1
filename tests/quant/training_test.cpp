// Whole training runs of a prepared CNN, and their saved state.
#include <stepgrad/core/tensor/allocator.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/quant.hpp>

#include "support/scratch.hpp"
#include "support/trials.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using namespace stepgrad::quant;

namespace {

const PrepareOptions four_bits{.weight_bits = 4, .activation_bits = 4};

/// Learns which of four patterns lies under the noise. The tensors are large enough to be threaded.
struct Training {
  explicit Training(const PrepareOptions& options, uint64_t seed = 1, Pool pool = Pool::max)
      : model(prepared_cnn(options, seed, pool)), optimizer(model.parameters(), {.lr = 3e-3}) {}

  static nn::Sequential prepared_cnn(const PrepareOptions& options, uint64_t seed, Pool pool) {
    manual_seed(seed);
    auto cnn = nn::sequential(
        nn::Conv2d(1, 16, 3, {.padding = 1, .bias = false}), nn::BatchNorm2d(16), nn::ReLU(),
        nn::PoolNd(pool, 2, 2), nn::Conv2d(16, 24, 3, {.padding = 1, .bias = false}),
        nn::BatchNorm2d(24), nn::ReLU(), nn::PoolNd(pool, 2, 2), nn::Flatten(), nn::Linear(600, 4));
    prepare(cnn, zeros({1, 1, 20, 20}), options);
    return cnn;
  }

  Tensor loss() {
    Generator fixed(7);
    const Tensor labels = randint(0, 4, {32});
    const Tensor patterns = randn({4, 1, 20, 20}, float32, fixed);
    return nn::cross_entropy(model(index_select(patterns, 0, labels) + randn({32, 1, 20, 20})),
                             labels);
  }

  /// Returns the last loss.
  double steps(int count) {
    Tensor last;
    for (int i = 0; i < count; ++i) {
      optimizer.zero_grad();
      last = loss();
      last.backward();
      optimizer.step();
    }
    return last.item();
  }

  Inputs state() const {
    Inputs copies;
    for (const auto& [name, value] : nn::state_dict(model))
      copies.push_back(value.detach().clone());
    return copies;
  }

  nn::Sequential model;
  nn::Adam optimizer;
};

}  // namespace

TEST_CASE("training lowers the loss, to the same bits on 1, 2 and 4 threads") {
  for (const PrepareOptions& options : {four_bits, PrepareOptions{}}) {
    check_same_bits_on_any_threads([&] {
      Training run(options);
      const double first = run.steps(1);
      CHECK(run.steps(20) < first / 4);
      return run.state();
    });
  }
}

TEST_CASE("a training step on codes has the loss and gradients of plain float fake quantization") {
  const auto gradients = [] {
    // Exact sums tie in a window where rounded ones do not, so max pooling would choose otherwise.
    PrepareOptions options = four_bits;
    options.placement = Placement::product_inputs;
    Training run(options, 1, Pool::avg);
    Inputs results{run.loss()};
    results[0].backward();
    for (const Tensor& parameter : run.model.parameters()) {
      if (parameter.grad().defined()) results.push_back(parameter.grad());
    }
    return results;
  };
  const Inputs fused = gradients();
  const Unfused unfused;
  check_all_close(fused, gradients(), 1e-4);
}

TEST_CASE("a steady-state step asks the system for no memory, and reorders little") {
  for (const PrepareOptions& options : {four_bits, PrepareOptions{}}) {
    with_threads(1, [&] {
      Training run(options);
      run.steps(3);
      const int64_t allocations = memory_stats().system_allocations, copies = layout_copy_count();
      run.steps(5);
      // Under AddressSanitizer nothing is cached.
      if (memory_stats().bytes_cached > 0) CHECK(memory_stats().system_allocations == allocations);
      // Four in a step: Flatten and weight gradients change the memory order.
      CHECK(layout_copy_count() - copies <= int64_t{5} * 4);
    });
  }
}

TEST_CASE("hooks that only read change no bit") {
  Training plain(four_bits);
  plain.steps(3);
  const Tensor x = randn({4, 1, 20, 20});
  Training watched(four_bits);
  int calls = 0;
  for (const auto& [path, module] : watched.model.named_modules()) {
    module->register_forward_hook(
        [&](nn::Call& call) { calls += max(relu(call.output)).item() >= 0 ? 1 : 0; });
  }
  watched.steps(3);
  CHECK(calls > 30);
  check_all_close(watched.state(), plain.state(), 0);
  check_equal(watched.model.eval()(x), plain.model.eval()(x));
}

TEST_CASE("per-channel state loads into a model that has never run") {
  const Scratch scratch;
  for (const PrepareOptions& options : {four_bits, PrepareOptions{}}) {
    Training trained(options), fresh(options, 2);
    trained.steps(2);
    nn::save(trained.model, scratch.path("model"));
    nn::load(fresh.model, scratch.path("model"));
    const Tensor x = randn({4, 1, 20, 20});
    check_equal(fresh.model.eval()(x), trained.model.eval()(x));
  }
}

TEST_CASE("4-bit state is refused by an 8-bit model, which stays as it was") {
  Training narrow(four_bits), wide({}, 2);
  narrow.steps(1);
  const Inputs before = wide.state();
  CHECK_THROWS_WITH(
      nn::load_state_dict(wide.model, nn::state_dict(narrow.model), {.strict = false}),
      mentions("0.weight_fake_quant.bits") && mentions("4") && mentions("8"));
  check_all_close(wide.state(), before, 0);
}

TEST_CASE("a run resumed in the middle of warm-up equals one that never stopped") {
  PrepareOptions options = four_bits;
  options.activation_quantizer = [](const Target&) -> nn::Child<Quantizer> {
    return LearnableFakeQuantize(MseObserver({.quant_max = 15}), {.warmup_batches = 3});
  };
  const Scratch scratch;
  Training whole(options);
  whole.steps(2);
  nn::Checkpoint{{"model", whole.model}, {"optimizer", whole.optimizer}}.save(scratch.path("run"));
  whole.steps(3);
  Training resumed(options, 2);
  nn::Checkpoint{{"model", resumed.model}, {"optimizer", resumed.optimizer}}.load(
      scratch.path("run"));
  resumed.steps(3);
  check_all_close(resumed.state(), whole.state(), 0);
}
