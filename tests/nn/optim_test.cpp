#include <cmath>
#include <stepgrad/nn.hpp>

#include "support/fixture.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

template <class Kind, class Options>
void check_trajectory(const std::string& name, const Options& options) {
  INFO(name);
  const Fixture fixture("optim");
  const auto run = [&](DType dtype, Arrangement arrangement) {
    const Tensor matrix = arranged(fixture["start0"].to(dtype), arrangement).requires_grad_();
    const Tensor vector = fixture["start1"].to(dtype).requires_grad_();
    Kind optimizer({matrix}, options);
    optimizer.add_param_group({vector}, {.lr = 0.02});
    for (int step = 0; step < fixture["grads0"].size(0); ++step) {
      optimizer.zero_grad();
      matrix.set_grad(fixture["grads0"][step].to(dtype));
      if (step > 0) vector.set_grad(fixture["grads1"][step].to(dtype));
      optimizer.step();
    }
    check_close(matrix, fixture[name + "/0"]);
    check_close(vector, fixture[name + "/1"]);
  };
  on_every_isa([&] {
    run(float32, Arrangement::contiguous);
    run(float32, Arrangement::gapped);
    run(float64, Arrangement::permuted);
  });
}

template <class Schedule, class... Arguments>
void check_rates(const std::string& name, Arguments... arguments) {
  nn::SGD optimizer({zeros({1})}, {.lr = 0.5});
  optimizer.add_param_group({zeros({1})}, {.lr = 0.5});
  Schedule schedule(optimizer, arguments...);
  for (const double expected : Fixture("optim")[name].to_vector<double>()) {
    CHECK(optimizer.param_group(1).lr == Approx(expected).margin(1e-12));
    CHECK(schedule.get_last_lr()[0] == optimizer.param_group().lr);
    schedule.step();
  }
}

struct Scaled : nn::Module {
  nn::Parameter weight = register_parameter("weight", ones({1}));
  nn::Parameter scale = register_parameter("scale", full({1}, 0.001),
                                           {.weight_decay = false, .max_relative_step = 0.5});
  void set_grads(double value) const {
    for (const Tensor& parameter : parameters()) parameter.set_grad(full({1}, value));
  }
  nn::Parameter add_late(const std::string& name) {
    nn::Parameter late = register_parameter(name, ones({1}));
    weight.slot()->latecomers.emplace_back(name, late.slot());
    return late;
  }
};

struct SignDescent : nn::Optimizer {
  explicit SignDescent(const nn::Trainables& parameters) : Optimizer(parameters, {0.1, 0}) {}
  void update(const Update& update) override { update.parameter -= update.lr * sign(update.grad); }
};

}  // namespace

TEST_CASE("optimizers follow PyTorch's trajectories") {
  using nn::AdamOptions, nn::SGDOptions;
  check_trajectory<nn::SGD>("sgd", SGDOptions{});
  check_trajectory<nn::SGD>(
      "momentum", SGDOptions{.lr = 0.1, .momentum = 0.9, .dampening = 0.2, .weight_decay = 0.1});
  check_trajectory<nn::SGD>("nesterov", SGDOptions{.lr = 0.1, .momentum = 0.8, .nesterov = true});
  check_trajectory<nn::Adam>("adam", AdamOptions{});
  check_trajectory<nn::Adam>(
      "adam_options",
      AdamOptions{.lr = 0.1, .betas = {0.7, 0.8}, .eps = 0.01, .weight_decay = 0.1});
  check_trajectory<nn::Adam>("amsgrad",
                             AdamOptions{.lr = 0.1, .betas = {0.9, 0.5}, .amsgrad = true});
  check_trajectory<nn::AdamW>("adamw", AdamOptions{.lr = 0.1});
}

TEST_CASE("schedules give PyTorch's rates") {
  check_rates<nn::StepLR>("step", 3, nn::StepLROptions{.gamma = 0.5});
  check_rates<nn::CosineAnnealingLR>("cosine", 10, nn::CosineAnnealingLROptions{.eta_min = 0.01});
  check_rates<nn::LinearLR>("linear");
  check_rates<nn::CosineAnnealingLR>("warm_cosine", 9,
                                     nn::CosineAnnealingLROptions{.warmup_steps = 3});
}

TEST_CASE("two schedules on one optimizer are an error, not a silent override") {
  nn::SGD optimizer({zeros({1})});
  nn::LinearLR warm_up(optimizer);
  nn::CosineAnnealingLR cosine(optimizer, 10);
  warm_up.step();
  CHECK_THROWS_WITH(cosine.step(), mentions("warmup_steps"));
}

TEST_CASE("clipping agrees with PyTorch, survives huge gradients and refuses NaN") {
  const Fixture fixture("optim");
  const Tensor a = fixture["start0"], b = fixture["start1"], unused = zeros({2});
  for (const std::string name : {"clip_2", "clip_inf"}) {
    a.set_grad(fixture["grads0"][0]);
    b.set_grad(fixture["grads1"][0]);
    CHECK(nn::clip_grad_norm_({a, b, unused}, 0.5, name == "clip_2" ? 2 : INFINITY) ==
          Approx(fixture[name + "/norm"].item()));
    check_close(a.grad(), fixture[name + "/0"]);
    check_close(b.grad(), fixture[name + "/1"]);
  }
  b.set_grad(tensor({3e30, -4e30, 0.0}));
  nn::clip_grad_norm_({b}, 5);
  check_close(b.grad(), tensor({3.0, -4.0, 0.0}));
  nn::clip_grad_norm_({b}, 100);
  nn::clip_grad_value_({b}, 3.5);
  check_close(b.grad(), tensor({3.0, -3.5, 0.0}));
  a.set_grad(full_like(a, NAN));
  CHECK_THROWS_WITH(nn::clip_grad_norm_({b, a}, 1), mentions("nan"));
  check_close(b.grad(), tensor({3.0, -3.5, 0.0}));
}

TEST_CASE("weight decay skips a parameter whose rules forbid it") {
  const Scaled model;
  model.set_grads(0);
  nn::AdamW(model.parameters(), {.lr = 1, .weight_decay = 0.1}).step();
  nn::SGD(model.parameters(), {.lr = 1, .weight_decay = 0.1}).step();
  CHECK(model.weight->item() == Approx(0.81));
  CHECK(model.scale->item() == 0.001F);
}

TEST_CASE("a limited step keeps a small scale positive, under any optimizer") {
  const Scaled model;
  model.set_grads(1);
  nn::Adam(model.parameters(), {.lr = 0.002}).step();
  CHECK(model.scale->item() == Approx(0.0005));
  model.set_grads(-1);
  SignDescent(model.parameters()).step();
  CHECK(model.scale->item() == Approx(0.00075));
  CHECK(model.weight->item() == Approx(1.098));
}

TEST_CASE("a damped step shrinks in proportion to a small element, and not for a large one") {
  struct Damped : nn::Module {
    nn::Parameter sizes =
        register_parameter("sizes", tensor({0.02, -0.1, 3.0}), {.damp_below = 0.2});
  };
  const Damped model;
  model.sizes->set_grad(ones({3}));
  nn::Adam(model.parameters(), {.lr = 0.01}).step();
  check_close(*model.sizes, tensor({0.019, -0.105, 2.99}));
}

TEST_CASE("a parameter that joined after the optimizer was made is trained or reported") {
  Scaled model;
  nn::SGD optimizer(model.parameters(), {.lr = 0.5});
  const nn::Parameter late = model.add_late("late_scale");
  optimizer.step();  // No gradient, so nothing is lost.
  model.set_grads(1);
  CHECK_THROWS_WITH(optimizer.step(), mentions("late_scale") && mentions("add_param_group"));
  CHECK(model.weight->item() == 1);

  SECTION("another optimizer may hold it, while that lives") {
    {
      const nn::Adam other({late});
      optimizer.step();
    }
    CHECK_THROWS_AS(optimizer.step(), Error);
  }
  SECTION("it may be added") {
    optimizer.add_param_group({late});
    optimizer.step();
    CHECK(late->item() == 0.5);
  }
  SECTION("a later optimizer may leave it out on purpose") {
    nn::SGD({model.weight}, {.lr = 0.5}).step();
    CHECK(model.weight->item() == 0.5);
  }
}

TEST_CASE("an optimizer made before a change of dtype says so") {
  nn::Linear model(2, 1);
  nn::SGD optimizer(model.parameters());
  sum(model.to(float64)(ones({2}, float64))).backward();
  CHECK_THROWS_WITH(optimizer.step(), mentions("replaced"));
}

TEST_CASE("an update gives the same bits on any number of threads") {
  manual_seed(5);
  const Tensor start = randn({100003}), grad = randn({100003});
  const auto run = [&] {
    Tensor x = start.clone();
    x.set_grad(grad);
    nn::AdamW({x}).step();
    nn::SGD({x}, {.momentum = 0.9}).step();
    return x;
  };
  const Tensor expected = run();
  for (const int threads : {1, 2, 4}) with_threads(threads, [&] { CHECK(equal(run(), expected)); });
}

#ifdef __x86_64__
TEST_CASE("idle averages reach zero without being denormal, and other code keeps its denormals") {
  const Tensor x = ones({1});
  nn::Adam optimizer({x}, {.betas = {0.5, 0.5}});
  for (int step = 0; step < 140; ++step) {
    x.set_grad(full({1}, step == 0 ? 1.0 : 0.0));
    optimizer.step();
  }
  CHECK(optimizer.state_dict().at("state.0.exp_avg_sq").item() == 0);
  CHECK((tensor({1e-30}) * 1e-10).item() > 0);
}
#endif

TEST_CASE("optimizers refuse wrong parameters and settings") {
  const Tensor x = ones({2}).requires_grad_();
  CHECK_THROWS_WITH(nn::SGD(nn::ReLU().parameters()), mentions("no parameters"));
  CHECK_THROWS_WITH(nn::SGD({x, x}), mentions("twice"));
  CHECK_THROWS_WITH(nn::SGD({x * 2}), mentions("result of an op"));
  CHECK_THROWS_AS(nn::SGD({ones({2}, int32)}), TypeError);
  CHECK_THROWS_WITH(nn::SGD({x}, {.lr = -1}), mentions("lr -1"));
  CHECK_THROWS_WITH(nn::SGD({x}, {.nesterov = true}), mentions("nesterov"));
  CHECK_THROWS_WITH(nn::Adam({x}, {.betas = {0.9, 1}}), mentions("beta"));
  nn::Adam optimizer({x});
  CHECK_THROWS_WITH(optimizer.add_param_group({ones({1}), x}), mentions("twice"));
  CHECK_THROWS_AS(optimizer.param_group(1), IndexError);
  CHECK_THROWS_WITH(nn::StepLR(optimizer, 0), mentions("step_size"));
  optimizer.param_group().lr = NAN;
  CHECK_THROWS_WITH(optimizer.step(), mentions("nan"));
}

TEST_CASE("a schedule follows its optimizer through a move, and refuses to outlive it") {
  nn::SGD first({zeros({1})}, {.lr = 1});
  nn::StepLR schedule(first, 1, {.gamma = 0.5});
  nn::SGD second = std::move(first);
  schedule.step();
  CHECK(second.param_group().lr == 0.5);
  second = nn::SGD({zeros({1})}, {.lr = 0.5});
  CHECK_THROWS_WITH(schedule.step(), mentions("optimizer no longer exists"));
}
