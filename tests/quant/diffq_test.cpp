#include <cmath>

#include "support/fixture.hpp"
#include "support/small_task.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using quant::DiffQFakeQuantize;

namespace {

quant::PrepareOptions weights_by(const quant::DiffQOptions& options) {
  return {.activation_bits = quant::unquantized, .weight_quantizer = quant::diffq(options)};
}

}  // namespace

TEST_CASE("DiffQ's sizes, their gradient and its evaluation agree with the diffq package") {
  const Fixture fixture("research");
  nn::Linear model(16, 6);
  quant::prepare(model, {}, weights_by({.size_penalty = 3, .group_size = 8}));
  const auto quantizer = quant::quantized_tensors(model)[0].quantizer.as<DiffQFakeQuantize>();
  check_close(quantizer->widths(), full({12}, 8.0));
  quantizer->logits->detach().copy_(fixture["diffq/logits"]);

  const Tensor size = quant::model_size(model);
  check_close(size, fixture["diffq/size"].reshape({}), 1e-5, 0);
  size.backward();
  check_close(quantizer->logits->grad(), fixture["diffq/size_grad"], 1e-5, 0);
  model.zero_grad();
  quant::penalty(model).backward();
  check_close(quantizer->logits->grad(), 3 * fixture["diffq/size_grad"], 1e-5, 0);
  CHECK(quant::model_bytes(model) == (fixture["diffq/true_bits"].item<int64_t>() + 7) / 8);
  check_close(quantizer->eval()(fixture["diffq/weight"]), fixture["diffq/evaluated"], 0, 1e-7);
}

TEST_CASE("DiffQ's noise has the size of a level, and the gradient of its formula") {
  manual_seed(0);
  const bool gaussian = GENERATE(true, false);
  const Tensor weight = linspace(-1, 2, 15000).reshape({3, 5000}).detach().requires_grad_();
  DiffQFakeQuantize quantizer(
      {8, weight.shape(), 0},
      {.group_size = 10000, .noise = gaussian ? quant::Noise::gaussian : quant::Noise::uniform});
  const std::array logits{-2.0, 0.5};
  quantizer.logits->detach().copy_(tensor({logits[0], logits[1]}));
  const Tensor noisy = quantizer(weight);
  const Tensor upstream = randn(weight.shape());
  noisy.backward(upstream);
  check_equal(weight.grad(), upstream);

  double size = 64 + 8 + 2 * 4;
  for (const int group : {0, 1}) {
    const double share = 1 / (1 + std::exp(-logits.at(group)));
    const double bits = 2 + 13 * share;
    const double step = 3 / (std::exp2(bits) - 1);
    const Tensor noise = split((noisy - weight).detach().flatten(), 10000)[group];
    CHECK(stddev(noise).item() == Approx(step / std::sqrt(gaussian ? 4 : 12)).epsilon(0.03));
    CHECK(std::abs(mean(noise).item()) < 0.03 * step);
    const double slope = -std::log(2) * std::exp2(bits) * step / 3 * 13 * share * (1 - share);
    const double along = sum(noise * split(upstream.flatten(), 10000)[group]).item();
    CHECK(quantizer.logits->grad()[group].item() == Approx(along * slope).epsilon(0.01));
    size += bits * static_cast<double>(noise.numel());
  }
  CHECK(quantizer.size_in_bits().item() == Approx(size));
}

TEST_CASE("DiffQ trains, resumes, shrinks under its penalty, and packs at the learned widths") {
  const SmallTask task;
  const int64_t group = GENERATE(0, 7);
  auto model = task.check_trains_and_resumes(
      weights_by({.size_penalty = 500, .group_size = group, .speed = 3}));
  auto unpenalized = task.prepared(weights_by({.group_size = group, .speed = 3}));
  task.train(unpenalized);
  CHECK(quant::model_bytes(model) < quant::model_bytes(unpenalized) * 4 / 5);

  const quant::QuantizedState state = quant::quantized_state(model);
  const double bits = quant::quantized_tensors(model)[1].quantizer->bits();
  const Tensor& packed = state.stored().at(group == 0 ? "codes/4.weight" : "stream/4.weight");
  CHECK(static_cast<double>(8 * packed.nbytes()) == Approx(bits * 24 * 19).epsilon(0.02));

  const Scratch scratch;
  state.save(scratch.path("state"));
  auto plain = SmallTask::model();
  quant::restore_quantized_state(plain, quant::QuantizedState::load(scratch.path("state")));
  check_equal(plain.eval()(task.x), model(task.x));
}

TEST_CASE("a state whose groups do not match its stream is refused") {
  const SmallTask task;
  auto model = task.prepared(weights_by({.group_size = 7}));
  const Scratch scratch;
  quant::quantized_state(model).save(scratch.path("state"));
  const nn::Named<Tensor> changes{{"group_size", scalar_tensor(0)},
                                  {"group_size", scalar_tensor(1)},
                                  {"bits", scalar_tensor(15)},
                                  {"shape", tensor({1 << 30, 1 << 30})}};
  for (const auto& [form, value] : changes) {
    TensorFile file = load_safetensors(scratch.path("state"));
    file.tensors.set(form + "/4.weight", value);
    save_safetensors(scratch.path("changed"), file);
    CHECK_THROWS_WITH(quant::QuantizedState::load(scratch.path("changed")).state_dict(),
                      mentions("damaged at 'stream/4.weight'"));
  }
}

TEST_CASE("DiffQ converts with one width for a tensor, and says why not with groups") {
  const SmallTask task;
  auto model = task.check_trains_and_resumes(
      {.weight_quantizer = quant::diffq({.size_penalty = 500, .max_bits = 8, .speed = 3})});
  const quant::IntegerModel integer = quant::convert(model);
  check_equal(integer(task.x), model(task.x));
  const double bits = quant::quantized_tensors(model)[1].quantizer->bits();
  CHECK(bits < 8);
  CHECK(integer.layer("4").weight()->bytes.max().item() == std::exp2(bits) - 1);

  auto grouped = task.prepared({.weight_quantizer = quant::diffq({.group_size = 8})});
  task.train(grouped, 2);
  CHECK_THROWS_WITH(quant::convert(grouped), mentions("not on a uniform grid"));
  check_equal(quant::convert(grouped, {.allow_float = true})(task.x), grouped.eval()(task.x));
}

TEST_CASE("DiffQ refuses activations and settings out of range") {
  const SmallTask task;
  CHECK_THROWS_WITH(task.prepared({.activation_quantizer = quant::diffq()}), mentions("weight"));
  CHECK_THROWS_WITH(task.prepared(weights_by({.max_bits = 16})), mentions("max_bits 16"));
  CHECK_THROWS_WITH(task.prepared(weights_by({.group_size = -1})), mentions("group_size -1"));
}
