// The files in fixtures/stored must keep opening, with the same results, on every processor.
// peers/write_stored.cpp wrote them on x86-64.
#include <filesystem>
#include <fstream>
#include <set>

#include "support/scratch.hpp"
#include "support/testing.hpp"
#include "support/tiny_run.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using namespace stepgrad::quant;

namespace {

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

}  // namespace

// Their inputs are recorded, not drawn, and their only float arithmetic is single IEEE operations.
TEST_CASE("stored integer models give the same bits") {
  std::set<std::string> kinds;
  std::set<int> weight_bits, activation_bits;
  for (int i = 0; i < 18; ++i) {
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

TEST_CASE("a stored checkpoint restores all that it holds, and training goes on") {
  const Scratch scratch;
  TinyRun run;
  run.checkpoint.load(stored("checkpoint_v1"));
  run.checkpoint.save(scratch.path("again"));
  check_same(load_safetensors(scratch.path("again")).tensors,
             load_safetensors(stored("checkpoint_v1")).tensors);
  run.train_an_epoch();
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
    CAPTURE(missed);
    CHECK(missed.empty());
  }
}
