#include <cmath>
#include <stepgrad/nn.hpp>

#include "peers/state_model.hpp"
#include "support/fixture.hpp"
#include "support/scratch.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

std::string bytes_of(const nn::Module& model) {
  return encode_safetensors({nn::state_dict(model)});
}

struct WithRules : nn::Module {
  explicit WithRules(int bits) {
    register_buffer("bits", scalar_tensor(bits), nn::LoadRule::same_value);
  }
  nn::Buffer range = register_buffer("range", zeros({0}), nn::LoadRule::any_shape);
  nn::Buffer cache = register_buffer("cache", zeros({1}), nn::LoadRule::not_saved);
};

/// Uses every kind of state: dropout and augmentation draw numbers, and statistics freeze midway.
struct Run {
  explicit Run(uint64_t seed, int64_t batch_size = 4) : loader(make_loader(seed, batch_size)) {}

  static nn::DataLoader make_loader(uint64_t seed, int64_t batch_size) {
    Generator data(0);
    manual_seed(seed);
    return {randn({14, 5}, float32, data),
            randint(0, 3, {14}, int64, data),
            {.batch_size = batch_size, .shuffle = true, .transform = [](const Tensor& x) {
               return nn::random_horizontal_flip(x);
             }}};
  }

  /// Stops after step `last`, if it gets there.
  void train(int64_t last = -1) {
    while (loader.epoch() < 3) {
      for (auto [x, y] : loader) {
        if (steps == 5) nn::freeze_batch_norm(model);
        optimizer.zero_grad();
        const Tensor loss = nn::cross_entropy(model(x), y);
        loss.backward();
        optimizer.step();
        total_loss += loss.item();
        if (++steps == last) return;
      }
      schedule.step();
    }
  }

  nn::DataLoader loader;
  nn::Sequential model =
      nn::sequential(nn::Linear(5, 8), nn::BatchNorm1d(8), nn::Dropout(), nn::Linear(8, 3));
  nn::AdamW optimizer{model.parameters(), {.lr = 0.05}};
  nn::CosineAnnealingLR schedule{optimizer, 3, {.warmup_steps = 1}};
  int64_t steps = 0;
  double total_loss = 0;
  nn::Checkpoint checkpoint{{"model", model},   {"optimizer", optimizer}, {"schedule", schedule},
                            {"loader", loader}, {"steps", steps},         {"loss", total_loss}};

  std::string saved(const Scratch& scratch) const {
    checkpoint.save(scratch.path("snapshot"));
    return scratch.read("snapshot");
  }
};

}  // namespace

TEST_CASE("a file that PyTorch wrote loads and gives the same outputs") {
  const Fixture fixture("state");
  StateModel model;
  nn::load(model, "fixtures/state_model.safetensors");
  check_close(model.eval()(fixture["tokens"]), fixture["output"], 1e-4, 1e-5);
}

TEST_CASE("tied weights are stored once, and load into the tensors that an optimizer holds") {
  const Scratch scratch;
  const StateModel saved;
  nn::save(saved, scratch.path("f"));
  CHECK_FALSE(load_safetensors(scratch.path("f")).tensors.contains("head.weight"));

  StateModel model;
  const Tensor held = model.embedding->weight;
  nn::load(model, scratch.path("f"));
  CHECK(bytes_of(model) == bytes_of(saved));
  CHECK(model.head->weight->id() == held.id());
  check_equal(held, saved.head->weight);
}

TEST_CASE("a tied weight loads under either name, or both if they agree") {
  StateModel model;
  nn::StateDict state = nn::state_dict(StateModel());
  state.set("head.weight", ones({7, 4}));
  CHECK_THROWS_WITH(nn::load_state_dict(model, state), mentions("tied to embedding.weight"));
  state.set("embedding.weight", ones({7, 4}));
  nn::load_state_dict(model, state);
  state.erase("embedding.weight");
  state.set("head.weight", zeros({7, 4}, float64));
  nn::load_state_dict(model, state);
  check_equal(model.embedding->weight, zeros({7, 4}));
}

TEST_CASE("a state that does not fit changes nothing, and the error lists all of it") {
  auto model = nn::sequential(nn::Linear(2, 2), nn::Linear(2, 1));
  const std::string before = bytes_of(model);
  nn::StateDict state{{"0.weight", ones({2, 2})},
                      {"1.weight", ones({1, 3})},
                      {"1.bias", ones({1}, int8)},
                      {"extra", ones({1})}};
  CHECK_THROWS_WITH(nn::load_state_dict(model, state),
                    mentions("missing: 0.bias") && mentions("unexpected: extra") &&
                        mentions("1.weight is of shape [1, 3] in the state and [1, 2] here") &&
                        mentions("1.bias is int8"));
  CHECK_THROWS_AS(nn::load_state_dict(model, state, {.strict = false}), ValueError);
  CHECK(bytes_of(model) == before);

  state.erase("1.weight");
  state.erase("1.bias");
  const auto keys = nn::load_state_dict(model, state, {.strict = false});
  CHECK(keys.missing_keys == std::vector<std::string>{"0.bias", "1.weight", "1.bias"});
  CHECK(keys.unexpected_keys == std::vector<std::string>{"extra"});
  check_equal(model.parameters()[0], ones({2, 2}));
}

TEST_CASE("a state may be made of the model's own tensors, swapped") {
  nn::LayerNorm model(2);
  nn::load_state_dict(model, {{"weight", model.bias}, {"bias", model.weight}});
  check_equal(model.weight, zeros({2}));
  check_equal(model.bias, ones({2}));
}

TEST_CASE("buffers load by their rules") {
  const WithRules saved(4);
  saved.range.set(tensor({1.0, 2.0, 3.0}));
  const nn::StateDict state = nn::state_dict(saved);
  CHECK_FALSE(state.contains("cache"));

  WithRules never_run(4), wider(8);
  nn::load_state_dict(never_run, state);
  saved.range->zero_();
  check_equal(never_run.range, tensor({1.0, 2.0, 3.0}));
  CHECK_THROWS_WITH(nn::load_state_dict(wider, state),
                    mentions("bits is 4 in the state and 8 here"));
  CHECK(wider.range->numel() == 0);
}

TEST_CASE("a run resumed after any step ends with the same bits as one that never stopped") {
  const Scratch scratch;
  Run whole(1);
  whole.train();
  REQUIRE(whole.steps == 12);
  const std::string expected = whole.saved(scratch);
  for (int stop = 1; stop <= 12; ++stop) {
    INFO("stopped after step " << stop);
    Run first(1);
    first.train(stop);
    first.checkpoint.save(scratch.path("f"));
    Run second(2);
    second.checkpoint.load(scratch.path("f"));
    second.train();
    CHECK((second.saved(scratch) == expected));
  }
}

TEST_CASE("a checkpoint that cannot be loaded changes nothing") {
  const Scratch scratch;
  Run saved(1);
  saved.train(3);
  std::string bytes = saved.saved(scratch);
  const auto refuses = [&](const std::string& path, const std::string& reason,
                           int64_t batch_size = 4) {
    const Run run(2, batch_size);
    const std::string before = run.saved(scratch);
    CHECK_THROWS_WITH(run.checkpoint.load(path), mentions(path) && mentions(reason));
    CHECK((run.saved(scratch) == before));
  };
  const auto edited = [&](FunctionRef<void(TensorFile&)> edit) {
    TensorFile file = decode_safetensors(bytes);
    edit(file);
    return scratch.write("edited", encode_safetensors(file));
  };
  refuses(scratch.write("good", bytes), "loader.batch_size is 4 in the state and 7 here", 7);
  refuses(edited([](TensorFile& f) { f.format.version = 2; }), "version 2");
  refuses(edited([](TensorFile& f) { f.tensors.at("loader.position").fill_(5); }), "0 to 4");
  refuses(edited([](TensorFile& f) { f.tensors.at("optimizer.param_groups.0.lr").fill_(NAN); }),
          "nan");
  refuses(edited([](TensorFile& f) { f.tensors.erase("steps.value"); }), "missing: steps.value");
  nn::save(saved.model, scratch.path("model"));
  refuses(scratch.path("model"), "expected 'checkpoint'");
  CHECK_THROWS_WITH(nn::load(saved.model, scratch.path("good")), mentions("kind is 'checkpoint'"));
  bytes.back() ^= 1;
  refuses(scratch.write("damaged", bytes), "checksum");
}

TEST_CASE("a checkpoint holds generators and tensors, under names that must differ") {
  const Scratch scratch;
  Generator generator(5), other;
  Tensor history = tensor({1.0, 2.0}), restored;
  rand({3}, float32, generator);
  nn::Checkpoint({{"noise", generator}, {"history", history}}).save(scratch.path("f"));
  nn::Checkpoint({{"noise", other}, {"history", restored}}).load(scratch.path("f"));
  check_equal(rand({3}, float32, other), rand({3}, float32, generator));
  check_equal(restored, history);
  CHECK_THROWS_WITH(nn::Checkpoint({{"a", other}, {"a", generator}}).save(scratch.path("f")),
                    mentions("two parts"));
}
