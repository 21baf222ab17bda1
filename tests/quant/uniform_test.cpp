#include <cmath>
#include <stepgrad/quant.hpp>

#include "support/fixture.hpp"
#include "support/scratch.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using quant::UniformQuantizer;

namespace {

constexpr double mebibyte = 1 << 20;

nn::Sequential untrained() {
  return nn::sequential(nn::Linear(24, 16), nn::BatchNorm1d(16), nn::ReLU(), nn::Linear(16, 3));
}

nn::Sequential fixture_model() {
  auto model = untrained();
  nn::load_state_dict(model, Fixture("toolkit").tensors().under("uniform/state/"));
  return model;
}

Tensor weight_of(const nn::Sequential& model, int64_t i) {
  return model[i].as<nn::Linear>()->weight;
}

}  // namespace

TEST_CASE("levels, sizes, outputs and gradients agree with diffq") {
  const int bits = GENERATE(1, 4, 8, 15);
  const Fixture fixture("toolkit");
  const TensorMap expected = fixture.tensors().under("uniform/" + std::to_string(bits) + "/");
  const Tensor x = fixture["uniform/x"];
  on_every_isa([&] {
    auto model = fixture_model();
    const UniformQuantizer quantizer(
        model, {.bits = bits, .min_size = 1e-3, .float16 = bits == 4, .qat = true});
    check_equal(quantizer.get_quantized_state(false).stored().at("levels/0.weight"),
                expected.at("levels"));
    check_equal(quantizer.get_quantized_state().state_dict().at("0.weight"), expected.at("weight"));
    CHECK(quantizer.model_size() == Approx(expected.at("size").item()));
    CHECK(quantizer.true_model_size() == Approx(expected.at("true_size").item()));
    check_close(model.eval()(x), expected.at("output"));
    sum(square(model.train()(x))).backward();
    check_close(weight_of(model, 0).grad(), expected.at("grad"), 1e-4, 1e-4);
    check_equal(weight_of(model, 0), fixture["uniform/state/0.weight"]);
  });
}

TEST_CASE("without qat only evaluation is quantized, in submodules and clones too, until detach") {
  auto model = fixture_model();
  const Tensor x = randn({8, 24});
  const Tensor exact = model[0](x);
  UniformQuantizer quantizer(model, {.bits = 2, .min_size = 1e-3});
  check_equal(model[0](x), exact);
  model.eval();
  const Tensor quantized = model[0](x);
  CHECK(!allclose(quantized, exact));
  auto copy = nn::clone(model);
  quantizer.detach();
  check_equal(model[0](x), exact);
  check_equal(copy[0](x), quantized);
}

TEST_CASE("masters keep every bit through float16 evaluation and through a throw") {
  auto model = fixture_model();
  const UniformQuantizer quantizer(model, {.min_size = 1e-3, .float16 = true});
  const Tensor before = model.eval()(ones({2, 24}));
  CHECK_THROWS_AS(model(ones({2, 5})), ValueError);
  for (const auto& [name, value] : nn::state_dict(model))
    check_equal(value, Fixture("toolkit")["uniform/state/" + name]);
  check_equal(model(ones({2, 24})), before);

  weight_of(model, 3).detach().fill_(1e6);
  CHECK_THROWS_WITH(quantizer.get_quantized_state(), mentions("3.weight") && mentions("float16"));
  weight_of(model, 0).detach().fill_(NAN);
  CHECK_THROWS_WITH(model(ones({2, 24})), mentions("0.weight") && mentions("NaN"));
}

TEST_CASE("a constant tensor comes back exactly") {
  const Tensor x = full({9}, -0.37);
  check_equal(quant::uniform_unquantize(quant::uniform_quantize(x, 3)), x);
}

TEST_CASE("options that cannot work are errors that name them") {
  auto model = untrained();
  CHECK_THROWS_WITH(UniformQuantizer(model, {.bits = 2.5}), mentions("bits 2.5"));
  CHECK_THROWS_WITH(UniformQuantizer(model, {.bits = 16}), mentions("bits 16"));
  CHECK_THROWS_WITH(UniformQuantizer(model), mentions("min_size"));
  CHECK_THROWS_WITH(UniformQuantizer(model, {.min_size = 0, .exclude = {"wieght"}}),
                    mentions("exclude") && mentions("wieght"));
  CHECK_THROWS_WITH(UniformQuantizer(model, {.min_size = 0, .exclude = {"*"}}),
                    mentions("exclude"));
}

TEST_CASE("min_size is strict, and patterns match dotted or bare names") {
  auto model = untrained();
  using Names = std::vector<std::string>;
  CHECK(UniformQuantizer(model, {.min_size = 48 * 4 / mebibyte}).quantized_names() ==
        Names{"0.weight"});
  const UniformQuantizer quantizer(
      model, {.bits = 4, .min_size = 0, .qat = true, .exclude = {"bias", "1.*"}});
  CHECK(quantizer.quantized_names() == Names{"0.weight", "3.weight"});
  CHECK(to_string(quantizer) ==
        "UniformQuantizer(bits=4, min_size=0, qat=True, exclude=['bias', '1.*'])");
}

TEST_CASE("tied weights share one quantized tensor and count once") {
  const bool detect = GENERATE(true, false);
  auto model = nn::sequential(nn::Linear(8, 8, {.bias = false}), nn::Linear(8, 8, {.bias = false}));
  model[1].as<nn::Linear>()->weight.tie(model[0].as<nn::Linear>()->weight);
  auto plain = nn::clone(model);
  const UniformQuantizer quantizer(model, {.bits = 2, .min_size = 0, .detect_bound = detect});
  CHECK(quantizer.model_size() * 8 * mebibyte == (2 * 64 + 64) * (detect ? 1 : 2));
  CHECK(quantizer.get_quantized_state().stored().contains("planes/1.weight") == !detect);
  quant::restore_quantized_state(plain, quantizer.get_quantized_state());
  check_equal(plain(eye(8)), model.eval()(eye(8)));
  CHECK(weight_of(plain, 0).id() == weight_of(plain, 1).id());
}

TEST_CASE("the saved state restores evaluation exactly, and the sizes are real") {
  const bool packed = GENERATE(true, false);
  const Scratch scratch;
  auto model = nn::sequential(nn::Linear(256, 256), nn::BatchNorm1d(256));
  normal_(weight_of(model, 0).detach());
  const Tensor x = randn({4, 256});
  model(x);
  const UniformQuantizer quantizer(model, {.bits = 5, .float16 = true});
  quantizer.get_quantized_state(packed).save(scratch.path("state"));
  auto fresh = nn::sequential(nn::Linear(256, 256), nn::BatchNorm1d(256));
  quant::restore_quantized_state(fresh, quant::QuantizedState::load(scratch.path("state")));
  check_equal(fresh.eval()(x), model.eval()(x));
  if (packed) CHECK(quantizer.packed_model_size() * mebibyte == scratch.read("state").size());
  CHECK(quantizer.packed_model_size() < 1.1 * quantizer.model_size());
  CHECK(quantizer.compressed_model_size() < quantizer.packed_model_size());
  CHECK(quantizer.compressed_model_size(0) > quantizer.packed_model_size());
}

TEST_CASE("a state that is damaged, newer or another model's changes nothing") {
  const Scratch scratch;
  const std::string path = scratch.path("state");
  auto model = fixture_model();
  const auto state = UniformQuantizer(model, {.min_size = 1e-3}).get_quantized_state();
  auto target = untrained();
  const Tensor before = weight_of(target, 3).clone();
  const auto restore_edited = [&](FunctionRef<void(TensorFile&)> edit) {
    TensorFile file = decode_safetensors(state.bytes());
    edit(file);
    save_safetensors(path, file);
    quant::restore_quantized_state(target, quant::QuantizedState::load(path));
  };
  const auto restore_with = [&](const std::string& name, const Tensor& value) {
    restore_edited([&](TensorFile& file) { file.tensors.set(name, value); });
  };
  CHECK_THROWS_WITH(restore_edited([](TensorFile& file) { file.format.version = 2; }),
                    mentions("version 2"));
  CHECK_THROWS_WITH(restore_with("shape/0.weight", tensor({1L << 40, 1L << 40})),
                    mentions("0.weight"));
  CHECK_THROWS_WITH(restore_with("shape/0.weight", tensor({24, 16})), mentions("mismatched"));
  CHECK_THROWS_WITH(restore_with("bits/0.weight", tensor({3})), mentions("3 bits"));
  CHECK_THROWS_WITH(restore_with("range/0.weight", tensor({0.0, NAN})), mentions("range"));
  check_equal(weight_of(target, 3), before);
}

TEST_CASE("the quantizer follows its model through a move, and may outlive it") {
  auto model = std::make_unique<nn::Sequential>(untrained());
  const nn::Buffer own = model->register_buffer("own", ones({2}));
  const UniformQuantizer quantizer(*model, {.min_size = 0});
  const quant::QuantizedState before = quantizer.get_quantized_state();
  {
    const nn::Sequential owner = std::move(*model);
    model.reset();
    own->zero_();
    CHECK(quantizer.get_quantized_state().bytes() != before.bytes());
    quantizer.restore_quantized_state(before);
    check_equal(nn::state_dict(owner).at("own"), ones({2}));
  }
  CHECK(quantizer.get_quantized_state().state_dict().contains("1.running_mean"));
}
