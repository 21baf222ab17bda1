// Writes files like those in fixtures/stored, and their results, into a folder. The files of a
// released version are never replaced: a new version adds its own.
#include <iostream>

#include "support/every_kind.hpp"
#include "support/random_model.hpp"
#include "support/tiny_run.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using namespace stepgrad::quant;

namespace {

/// Between them, they store tensors in every form.
nn::Named<QuantizedState> quantized_states() {
  auto plain = tiny_model();
  const UniformQuantizer uniform(plain, {.bits = 3, .min_size = 3e-5, .float16 = true});
  auto learned = prepared_tiny_model({.weight_bits = 5,
                                      .weight_quantizer = diffq(),
                                      .overrides = {{"3", 4, {}, diffq({.group_size = 5})}}});
  learned(tiny_inputs());
  return {{"uniform_v1", uniform.get_quantized_state()},
          {"uniform_unpacked_v1", uniform.get_quantized_state(false)},
          {"diffq_v1", quantized_state(learned)}};
}

/// Wide enough to fill the vectors of each integer kernel, Winograd's and the depthwise one too.
IntegerModel wide_model(int bits, const Tensor& x) {
  auto model = nn::sequential(
      nn::Conv2d(3, 32, 1), nn::ReLU(), nn::Conv2d(32, 16, 3, {.padding = 1}), nn::BatchNorm2d(16),
      nn::Conv2d(16, 16, 3, {.groups = 16}), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(64, 10));
  prepare(model, x, {.weight_bits = bits, .activation_bits = bits});
  model(x);
  return convert(model);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw Error("usage: write_stored FOLDER");
  const auto stored = [&](const std::string& name) {
    return argv[1] + ("/" + name) + ".safetensors";
  };
  TensorMap results;
  manual_seed(0);
  TinyRun run;
  run.train_an_epoch();
  nn::save(run.model, stored("state_v1"));
  run.checkpoint.save(stored("checkpoint_v1"));
  results.set("state_v1/y", run.model.eval()(tiny_inputs()));

  for (const auto& [name, state] : quantized_states()) {
    state.save(stored(name));
    results.merge(state.state_dict(), name + "/");
  }

  int count = 0;
  const auto store = [&](const IntegerModel& model, const Tensor& x) {
    const std::string name = "integer_v1_" + std::to_string(count++);
    model.save(stored(name));
    results.merge({{"x", x}, {"y", model(x)}}, name + "/");
  };
  store(every_kind_of_layer(), every_kind_inputs());
  const Tensor images = randn({3, 3, 6, 6});
  for (const int bits : {1, 4, 8}) store(wide_model(bits, images), images);
  for (int seed = 0; seed < 14; ++seed) {
    RandomModel random = random_model(seed);
    store(convert(random.model), random.inputs(2));
  }
  save_safetensors(stored("results_v1"), {results});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
