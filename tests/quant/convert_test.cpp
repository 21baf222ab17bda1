#include <stepgrad/quant/adaround/quantizer.hpp>

#include "support/random_model.hpp"
#include "support/scratch.hpp"
#include "support/testing.hpp"
#include "support/trials.hpp"
#include "zoo/workloads.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using namespace stepgrad::quant;

namespace {

using Parts = const nn::ModuleList&;

void prepare_on(nn::Module& model, const Tensor& x, const PrepareOptions& options = {}) {
  prepare(model, x, options);
  model(x);
  model.eval();
}

QuantizerFactory fixed(double scale, double zero_point, const GridSpec& spec = {}) {
  return [=](const Target&) -> nn::Child<Quantizer> {
    return FixedQParamsFakeQuantize(scale, zero_point, spec);
  };
}
const QuantizerFactory unit_weights = fixed(1, 0, {.dtype = int8});

nn::Linear linear_with(const Tensor& weight, double bias = 0) {
  nn::Linear layer(weight.size(1), weight.size(0));
  const NoGrad no_grad;
  layer.weight->copy_(weight);
  layer.bias->fill_(bias);
  return layer;
}

/// The model's result, which evaluation, the integer model and its file must agree on.
Tensor agreed(nn::Module& model, const Tensor& x, const ConvertOptions& options = {}) {
  const Scratch scratch;
  const IntegerModel integer = convert(model, options);
  integer.save(scratch.path("model"));
  Tensor y = model(x).detach();
  check_equal(integer(x), y);
  check_equal(IntegerModel::load(scratch.path("model"))(x), y);
  return y;
}

nn::Sequential small_cnn() {
  return nn::sequential(nn::Conv2d(2, 8, 3), nn::BatchNorm2d(8), nn::ReLU(), nn::MaxPool2d(2),
                        nn::Flatten(), nn::Linear(32, 16), nn::ReLU(), nn::Linear(16, 3));
}
Tensor images(int64_t batch = 6) { return randn({batch, 2, 6, 6}); }

/// Two Linear layers with `function` between them, at path "1".
nn::Sequential around(const std::function<Tensor(const Tensor&)>& function) {
  return nn::sequential(nn::Linear(4, 4),
                        Lambda([=](const Tensor& x, Parts) { return function(x); }),
                        nn::Linear(4, 2));
}

}  // namespace

TEST_CASE("converting before any data names the quantizer") {
  auto model = small_cnn();
  CHECK_THROWS_WITH(convert(model), mentions("not prepared"));
  prepare(model, images());
  CHECK_THROWS_WITH(convert(model), mentions("input_fake_quant") && mentions("no data"));
  CHECK(model.is_training());
}

TEST_CASE("a learned scale is converted as it is") {
  auto model = nn::sequential(nn::Linear(2, 2));
  prepare_on(model, randn({8, 2}), {.weight_quantizer = learned, .activation_quantizer = learned});
  for (const Quantized& entry : quantized_tensors(model)) {
    const auto quantizer = entry.quantizer.as<LearnableFakeQuantize>();
    quantizer->set_grid(full_like(quantizer->scale, 0.25), zeros_like(quantizer->zero_point));
  }
  const IntegerModel integer = convert(model);
  CHECK(integer.program().values[integer.layer("0").inputs[0]].scale == 0.25F);
  CHECK(integer.layer("0").weight()->scale == std::vector{0.25F, 0.25F});
}

TEST_CASE("the largest codes multiply without saturating") {
  auto model = nn::sequential(linear_with(full({1, 2}, 127.0)));
  const Tensor x = full({1, 2}, 255.0);
  prepare_on(model, x, {.weight_quantizer = unit_weights, .activation_quantizer = fixed(1, 0)});
  on_every_isa([&] { CHECK(agreed(model, x).item() == 64770); });
}

TEST_CASE("an all-zero channel keeps its bias") {
  auto model = nn::sequential(linear_with(tensor({0.0, 0.0, 1.0, -1.0}).reshape({2, 2}), 5));
  prepare_on(model, ones({1, 2}), {.activation_quantizer = fixed(0.01, 0)});
  CHECK(agreed(model, ones({1, 2}))[{0, 0}].item() == 5);
}

TEST_CASE("a bias finer than the sums survives") {
  auto model = nn::sequential(linear_with(ones({1, 1}), 0.4));
  const Tensor x = zeros({1, 1});
  prepare(model, x, {.weight_quantizer = unit_weights, .activation_quantizer = fixed(1, 0)});
  CHECK(model(x).item() == Approx(0.4));
  CHECK(agreed(model.eval(), x).item() == Approx(0.4).margin(0x1p-16));
}

TEST_CASE("concatenation rescales its parts") {
  Lambda model(
      [](const Tensor& x, Parts parts) {
        return parts[1](cat({x, parts[0](x)}, 1));
      },
      {linear_with(full({1, 1}, 10.0)), linear_with(eye(2))});
  prepare_on(model, ones({1, 1}));
  check_close(agreed(model, ones({1, 1})), tensor({1.0, 10.0}).unsqueeze(0), 0, 10.0 / 255);
}

TEST_CASE("padding is real zero") {
  nn::Conv2d model(1, 1, 3, {.padding = 1, .bias = false});
  model.weight->detach().fill_(1);
  const Tensor x = ones({1, 1, 1, 1});
  prepare_on(model, x, {.weight_quantizer = unit_weights, .activation_quantizer = fixed(1, 10)});
  CHECK(agreed(model, x).item() == 1);
}

TEST_CASE("instance norm keeps to its running statistics") {
  const nn::Child norm = nn::InstanceNorm1d(1, {.track_running_stats = true});
  auto model = nn::sequential(norm, linear_with(eye(2)));
  const Tensor x = tensor({10.0, 12.0}).reshape({1, 1, 2});
  prepare_on(model, x, {.weight_quantizer = unit_weights, .activation_quantizer = fixed(1, 0)});
  norm->reset_running_stats();
  check_equal(agreed(model, x), x);
}

TEST_CASE("a tie rounds to even before the zero point is added") {
  auto model = nn::sequential(linear_with(eye(3)));
  const Tensor x = tensor({0.5, 1.5, 2.5}).unsqueeze(0);
  prepare_on(model, x, {.weight_quantizer = unit_weights, .activation_quantizer = fixed(1, 1)});
  check_equal(agreed(model, x), tensor({0.0, 2.0, 2.0}).unsqueeze(0));
}

TEST_CASE("the shipped codes are the trained ones, and stay when training goes on") {
  manual_seed(0);
  auto model = small_cnn();
  const Tensor x = images();
  prepare_on(model, x, {.weight_bits = 3});
  const IntegerModel integer = convert(model);
  const Quantized& entry = quantized_tensors(model)[0];
  const Tensor codes = quantize(entry.weight.master(), entry.quantizer->grid());
  const Tensor expected = model(x);
  for (const Tensor& parameter : model.parameters()) parameter.detach().fill_(1);

  check_equal(integer::weight_codes(integer.layer("0")), codes.to(int16));
  CHECK_THROWS_WITH(integer::weight_codes(integer.layer("3")), mentions("max_pool"));
  CHECK_THROWS_WITH(integer.layer("1"), mentions("folded"));
  CHECK(integer.capture({x})[integer.layer("5").output].shape() == Shape{6, 16});
  check_equal(integer(x), expected);
  CHECK_THROWS_WITH(integer(randn({1, 2, 7, 7})), mentions("[1, 2, 6, 6]"));
  CHECK_THROWS_WITH(integer(x.to(float64)), mentions("float32"));
  CHECK_THROWS_WITH(integer(x * NAN), mentions("NaN"));
}

TEST_CASE("evaluation has the gradients of plain fake quantization") {
  manual_seed(1);
  auto model = small_cnn();
  const Tensor x = images();
  prepare_on(model, x, {.weight_bits = 4, .activation_bits = 4});
  const auto gradients = [&] {
    model.zero_grad();
    Inputs all = value_and_gradients([&](const Inputs& in) { return model(in[0]); }, {x});
    for (const Tensor& parameter : model.parameters()) {
      if (parameter.grad().defined()) all.push_back(parameter.grad());
    }
    return all;
  };
  const Inputs actual = gradients();
  CHECK(max(abs(actual[1])).item() > 0);
  const Unfused unfused;
  check_all_close(actual, gradients(), 1e-4);
}

TEST_CASE("a hook that replaces an output is honoured by evaluation and conversion") {
  manual_seed(2);
  auto model = small_cnn();
  const Tensor x = images();
  prepare_on(model, x);
  const Tensor before = model(x);
  const std::string path = GENERATE("0", "1", "3", "6", "7", "");
  INFO(path);
  model.get_submodule(path).register_forward_hook(
      [](nn::Call& call) { call.output = 0.1 - call.output; });
  // After a quantizer, the next layer no longer gets codes.
  const Tensor y = agreed(model, x, {.allow_float = path == "3" || path == "6"});
  CHECK(max(abs(y - before)).item() > 0.02);
  const Unfused unfused;
  check_close(y, model(x), 0, 5e-3);
}

TEST_CASE("a replacing hook from before prepare gets a quantizer after it") {
  auto model = small_cnn();
  model.get_submodule("6").register_forward_hook(
      [](nn::Call& call) { call.output = call.output * 0; });
  prepare_on(model, images());
  check_close(agreed(model, images(1))[0], model[7].as<nn::Linear>()->bias);
}

TEST_CASE("a model may have several inputs, and be converted for other sizes") {
  struct Pair : nn::Module {
    nn::Child<nn::Embedding> words = register_module("words", nn::Embedding(9, 4));
    nn::Parameter mix = register_parameter("mix", randn({4, 3}));
    Tensor forward_many(const std::vector<Tensor>& x) override {
      return matmul(words(x[0]) + x[1], mix);
    }
  } model;
  const Example short_ones{randint(0, 9, {8, 2}), randn({8, 2, 4})};
  const Example long_ones{randint(0, 9, {70, 5}), randn({70, 5, 4})};
  prepare(model, short_ones);
  model.call(short_ones);
  const IntegerModel integer = convert(model, {.example = long_ones});
  check_equal(integer.run(long_ones), model.eval().call(long_ones));
  CHECK_THROWS_WITH(integer(long_ones[0]), mentions("expected 2"));
  CHECK_THROWS_WITH(integer(long_ones[0] + 9, long_ones[1]),
                    mentions("words") && mentions("0 to 8"));
}

TEST_CASE("unusual uses of one tensor convert, and keep their meaning") {
  const std::vector<std::function<Tensor(const Tensor&)>> functions{
      [](const Tensor& x) { return x * x + x; },
      [](const Tensor& x) { return relu(x) + x.flatten(1).reshape(x.shape()); },
      [](const Tensor& x) { return where(x > 0, x, 0.1 * x); },
      [](const Tensor& x) { return layer_norm(x * 0, {4}); },
      [](const Tensor& x) { return -max_pool1d(-x, 3, {.stride = 1, .padding = 1}); },
      [](const Tensor& x) {
        return relu(cat({x, -x, tanh(x)}, -2)) * 2;
      },
      [](const Tensor& x) { return x.select(1, -1) + x.select(1, 0); },
      [](const Tensor& x) { return x - mean(x, -1, true); },
      [](const Tensor& x) { return x.unsqueeze(1) * x.unsqueeze(2); },
      [](const Tensor& x) {
        return pad(x + 1, {0, 0, 1, 1});
      },
      [](const Tensor& x) { return clamp(x, 0.5, -0.5); }};
  for (size_t i = 0; i < functions.size(); ++i) {
    INFO("function " << i);
    manual_seed(i);
    auto model = around(functions[i]);
    const Tensor x = randn({5, 3, 4});
    const Tensor expected = model(x);
    prepare_on(model, x);
    check_close(agreed(model, x), expected, 0, 0.05);
    check_equal(agreed(model, x.narrow(0, 0, 1)), model(x).narrow(0, 0, 1));
  }
}

TEST_CASE("a diverged bias is refused by path") {
  auto model = small_cnn();
  prepare_on(model, images());
  model[7].as<nn::Linear>()->bias->detach().fill_(NAN);
  CHECK_THROWS_WITH(convert(model), mentions("7") && mentions("diverged"));
}

TEST_CASE("grids with no integer form are refused by path, or kept in float") {
  const QuantizerFactory float_zero = [](const Target&) -> nn::Child<Quantizer> {
    return FakeQuantize(MinMaxObserver({.scheme = Scheme::float_zero_point}));
  };
  const std::vector<std::pair<Override, std::string>> cases{
      {{"5", unquantized}, "5 (linear): its weight"},
      {{"5", 12}, "5 (linear): its weight"},
      {{"5", 16}, "5 (linear): its weight"},
      {{"5", 4, {}, per_group(8)}, "5 (linear): its weight"},
      {{"5", 4, {}, float_zero}, "5 (linear): its weight"},
      {{"0", 12}, "0 (convolution): its weight"},
      {{"7", {}, unquantized}, "7 (linear): its input"},
      {{"7", {}, 12}, "6.relu_fake_quant (fake_quantize): an activation's grid"},
      {{"7", {}, {}, {}, float_zero}, "6.relu_fake_quant (fake_quantize): an activation's grid"},
      {{"7", {}, {}, {}, dynamic}, "6.relu_fake_quant (dynamic_fake_quantize)"},
      {{"7", 4, 4, dynamic, dynamic_per_row}, "6.relu_fake_quant (dynamic_fake_quantize)"}};
  for (const auto& [change, reason] : cases) {
    INFO(reason);
    auto model = small_cnn();
    prepare_on(model, images(), {.overrides = {change}});
    CHECK_THROWS_WITH(convert(model), mentions(reason) && mentions("allow_float"));
    CHECK(!convert(model, {.allow_float = true}).float_parts().empty());
    on_every_isa([&] {
      for (const int64_t batch : {1, 7}) agreed(model, 3 * images(batch), {.allow_float = true});
    });
  }
}

TEST_CASE("a model with quantized weights alone is all float parts") {
  auto model = small_cnn();
  prepare_on(model, images(), {.weight_bits = 4, .activation_bits = unquantized});
  CHECK_THROWS_WITH(convert(model), mentions("0 (convolution)"));
  agreed(model, images(), {.allow_float = true});
}

TEST_CASE("attention is refused, or kept in float") {
  const zoo::Workload& gpt = zoo::workload("gpt");
  const auto model = gpt.make_model();
  const Tensor x = gpt.random_batch(2).x.narrow(1, 0, 8);
  prepare_on(*model, x,
             {.weight_bits = 4,
              .overrides = GENERATE(true, false) ? gpt.overrides : std::vector<Override>{}});
  CHECK_THROWS_WITH(convert(*model), mentions("blocks.0.attention (scaled_dot_product_attention)"));
  agreed(*model, x.narrow(0, 0, 1), {.allow_float = true});
  agreed(*model, cat({x, x, x}), {.allow_float = true});
}

TEST_CASE("a user's own op is refused by path") {
  auto model = around([](const Tensor& x) {
    Op op("cube", {x});
    return op.finish(x * x * x);
  });
  prepare_on(model, randn({4, 4}));
  CHECK_THROWS_WITH(convert(model, {.allow_float = true}), mentions("1 (cube)"));
  CHECK(model(randn({3, 4})).shape() == Shape{3, 2});
}

TEST_CASE("a sum that could overflow is refused, and one that cannot is exact") {
  const int64_t depth = INT32_MAX / (255 * 127) + GENERATE(0, 1);
  auto model = nn::sequential(linear_with(full({1, depth}, 127.0)));
  const Tensor x = full({1, depth}, 255.0);
  prepare_on(model, x, {.weight_quantizer = unit_weights, .activation_quantizer = fixed(1, 0)});
  const bool overflows = depth * 255 * 127 > INT32_MAX;
  if (overflows) CHECK_THROWS_WITH(convert(model), mentions("0 (linear)") && mentions("int32"));
  CHECK(agreed(model, x, {.allow_float = overflows}).item() ==
        Approx(depth * 255 * 127).epsilon(overflows ? 1e-3 : 1e-7));
}

TEST_CASE("a model that depends on the batch size is refused") {
  const std::vector<std::function<Tensor(const Tensor&)>> functions{
      [](const Tensor& x) { return x / static_cast<double>(x.size(0)); },
      [](const Tensor& x) { return x + arange(x.size(0)).unsqueeze(1); },
      [](const Tensor& x) { return x.narrow(0, 1, x.size(0) - 1); },
      [](const Tensor& x) { return x.narrow(0, 1, 1); },
      [](const Tensor& x) { return x.narrow(0, x.size(0) - 1, 1); },
      [](const Tensor& x) { return x.size(0) > 2 ? tanh(x) : x; },
      [](const Tensor& x) { return layer_norm(x, x.shape()); }};
  for (size_t i = 0; i < functions.size(); ++i) {
    INFO("function " << i);
    auto model = around(functions[i]);
    prepare_on(model, randn({4, 4}));
    CHECK_THROWS_WITH(convert(model, {.allow_float = true}), mentions("batch size"));
  }
}

TEST_CASE("the batch may leave axis 0, and examples may meet") {
  const std::vector<std::function<Tensor(const Tensor&)>> functions{
      [](const Tensor& x) { return x.transpose(0, 1); },
      [](const Tensor& x) { return tanh(x.transpose(0, 1)).transpose(0, 1) + x; },
      [](const Tensor& x) { return x.flatten(0, 1); },
      [](const Tensor& x) {
        return cat({x, relu(x)}, 0);
      },
      [](const Tensor& x) { return x + x[0]; },
      [](const Tensor& x) {
        return stack({x, tanh(x)}, 1);
      },
      [](const Tensor& x) {
        return x.transpose(0, 1).reshape({-1, 4});
      }};
  for (size_t i = 0; i < functions.size(); ++i) {
    INFO("function " << i);
    auto model = around(functions[i]);
    prepare_on(model, randn({4, 3, 4}));
    for (const int64_t batch : {1, 100}) agreed(model, randn({batch, 3, 4}));
  }
}

TEST_CASE("any weight quantizer that ends in fake_quantize converts") {
  const QuantizerFactory rounding = [](const Target& target) -> nn::Child<Quantizer> {
    return AdaRoundFakeQuantize(target.shape, MinMaxObserver(spec_for(target)));
  };
  auto model = small_cnn();
  prepare_on(model, images(), {.weight_bits = 4, .weight_quantizer = rounding});
  const Tensor nearest = integer::weight_codes(convert(model).layer("0"));
  quantized_tensors(model)[0].quantizer.as<AdaRoundFakeQuantize>()->V->detach().fill_(1);
  const Tensor raised = integer::weight_codes(convert(model).layer("0")) - nearest;
  CHECK(min(raised).item() == 0);
  CHECK(max(raised).item() == 1);
  agreed(model, images());
}

TEST_CASE("a constant expanded over the batch, like a class token, is kept as a float part") {
  const Tensor token = randn({1, 1, 4});
  auto model = around([token](const Tensor& x) {
    return cat({token.expand({x.size(0), 1, 4}), x}, 1);
  });
  prepare_on(model, randn({4, 3, 4}));
  const Tensor x = randn({7, 3, 4});
  check_equal(convert(model, {.allow_float = true})(x), model.eval()(x));
}

TEST_CASE("a constant that a hook makes from the data is refused") {
  const auto size_of_input = [](nn::Call& call) { return max(abs(call.inputs[0])).item(); };
  const std::vector<nn::Hook> hooks{
      [&](nn::Call& call) { call.inputs[0] = call.inputs[0] * full({2}, size_of_input(call)); },
      [&](nn::Call& call) {
        call.substitute("weight", size_of_input(call) > 3.5 ? eye(2) : 1 - eye(2));
      }};
  for (const nn::Hook& hook : hooks) {
    nn::Linear model(2, 2);
    model.register_forward_pre_hook(hook);
    prepare(model, full({2, 2}, 4.0),
            {.weight_quantizer = unit_weights, .activation_quantizer = fixed(1, 0)});
    CHECK_THROWS_WITH(convert(model), mentions("or on the data"));
  }
}

TEST_CASE("a weight that forward computes is refused with the op that does so") {
  Lambda model(
      [](const Tensor& x, Parts parts) {
        return linear(x, *parts[0].as<nn::Linear>()->weight * tril(ones({4, 4})));
      },
      {nn::Linear(4, 4)});
  const Tensor x = randn({3, 4});
  prepare_on(model, x);
  CHECK_THROWS_WITH(convert(model), mentions("its weight is computed by the model (mul)"));
  agreed(model, x, {.allow_float = true});
}
