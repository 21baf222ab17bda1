// The files in fixtures/stored must keep opening, with the same results, on every processor. The
// hidden test here wrote them on x86-64. From the folder tests, it runs as:
//
//     test-quant "write the stored files"
//
// Once a version of a format is released, its files are never written again: add new ones.
#include <filesystem>
#include <fstream>
#include <set>

#include "support/every_kind.hpp"
#include "support/small_task.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using namespace stepgrad::quant;

namespace {

constexpr int random_models = 14;

std::string stored(const std::string& name) { return "fixtures/stored/" + name + ".safetensors"; }

/// What each file gave when it was written, and for which inputs.
TensorMap recorded(const std::string& name) {
  return load_safetensors(stored("results_v1")).tensors.under(name + "/");
}

void check_same(const TensorMap& found, const TensorMap& expected) {
  REQUIRE(found.size() == expected.size());
  for (const auto& [name, value] : expected) {
    INFO(name);
    check_equal(found.at(name), value);
  }
}

nn::Sequential tiny_model() {
  return nn::sequential(nn::Linear(4, 6), nn::BatchNorm1d(6), nn::ReLU(), nn::Linear(6, 2));
}

Tensor tiny_inputs() { return (arange(32).reshape({8, 4}) - 12) / 8; }

nn::Sequential prepared_tiny_model(const PrepareOptions& options) {
  nn::Sequential model = tiny_model();
  prepare(model, tiny_inputs(), options);
  return model;
}

/// It has every kind of part that a checkpoint can hold.
struct TinyRun {
  Tensor train_an_epoch() {
    for (const auto& [x, y] : loader) {
      optimizer.zero_grad();
      const Tensor loss = nn::mse_loss(model(x), y);
      loss.backward();
      optimizer.step();
      history.add("loss", "train", static_cast<double>(++steps), last_loss = loss.item());
    }
    schedule.step();
    return model.parameters()[0].detach().clone();
  }

  nn::Sequential model = prepared_tiny_model({.weight_bits = 4, .activation_bits = 4});
  nn::AdamW optimizer{model.parameters(), {.lr = 0.01}};
  nn::CosineAnnealingLR schedule{optimizer, 3};
  nn::DataLoader loader{
      tiny_inputs(), tiny_inputs().narrow(1, 0, 2), {.batch_size = 4, .shuffle = true}};
  History history;
  int64_t steps = 0;
  double last_loss = 0;
  nn::Checkpoint checkpoint{{"model", model},   {"optimizer", optimizer}, {"schedule", schedule},
                            {"loader", loader}, {"history", history},     {"steps", steps},
                            {"loss", last_loss}};
};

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

TEST_CASE("write the stored files", "[.]") {
  TensorMap results;
  manual_seed(0);
  TinyRun run;
  run.train_an_epoch();
  nn::save(run.model, stored("state_v1"));
  run.checkpoint.save(stored("checkpoint_v1"));
  results.set("state_v1/y", run.model.eval()(tiny_inputs()));
  run.model.train();
  results.set("checkpoint_v1/weight", run.train_an_epoch());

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
  for (int seed = 0; seed < random_models; ++seed) {
    RandomModel random = random_model(seed);
    store(convert(random.model), random.inputs(2));
  }
  save_safetensors(stored("results_v1"), {results});
}

// Their inputs are recorded, not drawn, and their only float arithmetic is single IEEE operations.
TEST_CASE("stored integer models give the same bits") {
  std::set<std::string> kinds;
  std::set<int> weight_bits, activation_bits;
  for (int i = 0; i < 4 + random_models; ++i) {
    const std::string name = "integer_v1_" + std::to_string(i);
    INFO(name);
    const TensorMap results = recorded(name);
    const Tensor &x = results.at("x"), &y = results.at("y");
    on_every_isa([&] {
      const IntegerModel model = IntegerModel::load(stored(name));
      check_equal(model(x), y);
      check_equal(model(x.narrow(0, 1, 1)), y.narrow(0, 1, 1));
    });
    if (all(y[0] == y[1]).item<bool>()) continue;  // It would hide what its layers do.
    const integer::Program program = IntegerModel::load(stored(name)).program();
    for (const integer::Layer& layer : program.layers) {
      kinds.insert(layer.kind());
      if (layer.weight() != nullptr) weight_bits.insert(integer::bits_for(*layer.weight()));
      activation_bits.insert(program.values[layer.output].bits());
    }
  }
  CHECK(kinds.size() == std::variant_size_v<integer::Operation>);
  CHECK(weight_bits == std::set{1, 2, 3, 4, 5, 6, 7, 8});
  CHECK(activation_bits == std::set{1, 2, 3, 4, 5, 6, 7, 8, 32});
  CHECK(IntegerModel::load(stored("integer_v1_0")).program().labels ==
        std::vector<std::string>{"a \"b\"", "ü", ""});
}

TEST_CASE("a stored state gives the same outputs") {
  TinyRun run;
  nn::load(run.model, stored("state_v1"));
  check_close(run.model.eval()(tiny_inputs()), recorded("state_v1").at("y"));
}

TEST_CASE("a stored checkpoint restores all that it holds, and training goes on as it did") {
  const Scratch scratch;
  TinyRun run;
  run.checkpoint.load(stored("checkpoint_v1"));
  run.checkpoint.save(scratch.path("again"));
  check_same(load_safetensors(scratch.path("again")).tensors,
             load_safetensors(stored("checkpoint_v1")).tensors);
  check_close(run.train_an_epoch(), recorded("checkpoint_v1").at("weight"), 0, 1e-4);
  CHECK(run.steps == 4);
}

TEST_CASE("stored quantized states give the same values") {
  std::set<std::string> forms;
  for (const char* name : {"uniform_v1", "uniform_unpacked_v1", "diffq_v1"}) {
    const QuantizedState state = QuantizedState::load(stored(name));
    auto model = tiny_model();
    restore_quantized_state(model, state);
    check_same(nn::state_dict(model), recorded(name));
    for (const auto& [key, value] : state.stored()) forms.insert(key.substr(0, key.find('/')));
  }
  for (const char* form : {"exact", "float16", "levels", "planes", "codes", "stream"})
    CHECK(forms.contains(form));
}

TEST_CASE("a stored file with any byte changed, or cut at any length, is refused") {
  using Path = const std::string&;
  const Scratch scratch;
  nn::Linear model(2, 1);
  int64_t steps = 0;
  const nn::Checkpoint checkpoint{{"model", model}, {"steps", steps}};
  nn::save(model, scratch.path("state"));
  checkpoint.save(scratch.path("checkpoint"));
  std::filesystem::copy(stored("diffq_v1"), scratch.path("quantized"));
  std::filesystem::copy(stored("integer_v1_0"), scratch.path("integer"));
  const nn::Named<std::function<void(Path)>> loaders{
      {"state", [&](Path path) { nn::load(model, path, {.strict = false}); }},
      {"checkpoint", [&](Path path) { checkpoint.load(path); }},
      {"quantized", [](Path path) { QuantizedState::load(path); }},
      {"integer", [](Path path) { IntegerModel::load(path); }}};
  for (const auto& loader : loaders) {
    INFO(loader.first);
    const std::string path = scratch.path(loader.first);
    const auto is_refused = [&] {
      try {
        loader.second(path);
        return false;
      } catch (const FileError&) {
        return true;
      }
    };
    const std::string good = scratch.read(loader.first);
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    std::vector<int64_t> missed;
    for (int64_t i = 0; i < std::ssize(good); ++i) {
      file.seekp(i).put(static_cast<char>(good[i] ^ 1 << i % 8)).flush();
      if (!is_refused()) missed.push_back(i);
      file.seekp(i).put(good[i]).flush();
    }
    REQUIRE_FALSE(is_refused());
    for (int64_t size = std::ssize(good) + 1; size >= 0; --size) {
      std::filesystem::resize_file(path, size);
      if (is_refused() == (size == std::ssize(good))) missed.push_back(size);
    }
    CHECK(missed == std::vector<int64_t>());
  }
}
