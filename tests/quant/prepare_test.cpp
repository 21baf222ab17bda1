// prepare on models as users write them.
#include <cmath>
#include <stepgrad/quant.hpp>

#include "support/trials.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using namespace stepgrad::quant;

namespace {

using Names = std::vector<std::string>;

/// Two Linear(4, 4) layers and a matrix of its own, with any forward.
struct Net : nn::Module {
  using Forward = std::function<Tensor(Net&, const Inputs&)>;
  explicit Net(Forward body) : body(std::move(body)) {}
  Tensor forward_many(const Inputs& x) override { return body(*this, x); }

  Forward body;
  nn::Child<nn::Linear> a = register_module("a", nn::Linear(4, 4));
  nn::Child<nn::Linear> b = register_module("b", nn::Linear(4, 4));
  nn::Parameter own = register_parameter("own", randn({4, 4}));
};

Tensor two_layers(Net& m, const Inputs& x) { return m.b(relu(m.a(x[0]))); }

Names activation_paths(const nn::Module& model) {
  Names paths;
  for (const Quantized& entry : quantized_tensors(model)) {
    if (!entry.target.channel_axis) paths.push_back(entry.path.substr(0, entry.path.size() - 11));
  }
  return paths;
}

Quantizer& quantizer_at(nn::Module& model, const std::string& path) {
  return dynamic_cast<Quantizer&>(model.get_submodule(path + "_fake_quant"));
}

int bits_at(nn::Module& model, const std::string& path) {
  return quantizer_at(model, path).spec().range().bits();
}

/// Counts products, and those of them whose operands both carry codes.
struct ProductCounter : Interceptor {
  Tensor intercept(const OpCall& call, Tensor result) override {
    if (call.name == "linear" || call.name == "convolution" || call.name == "matmul") {
      ++products;
      coded += codes_of(call.inputs[0]) && codes_of(call.inputs[1]) ? 1 : 0;
    }
    return result;
  }
  int products = 0, coded = 0;
  InterceptorScope scope{this};
};

/// Prepares at 8 bits, and checks the placement, that products run on codes, that the function is
/// nearly kept, that gradients arrive, and that unprepare gives the float bits back.
void check_prepares(nn::Module& model, const Example& x, const Names& activations,
                    const PrepareOptions& options = {}) {
  const std::string printed = to_string(model);
  const Tensor in_float = model.eval().call(x);
  prepare(model.train(), x, options);
  CHECK(activation_paths(model) == activations);
  for (int i = 0; i < 2; ++i) sum(model.call(x)).backward();
  for (const Quantized& entry : quantized_tensors(model)) {
    INFO(entry.path);
    CHECK_NOTHROW(entry.quantizer->grid());
    if (entry.target.channel_axis) CHECK(entry.weight->grad().defined());
  }
  {
    const ProductCounter counter;
    const Tensor y = model.eval().call(x);
    CHECK(counter.products > 0);
    CHECK(counter.coded == counter.products);
    CHECK_FALSE(equal(y, in_float));
    check_all_close({y}, {in_float}, 0.05);
  }
  unprepare(model);
  CHECK_FALSE(is_prepared(model));
  CHECK(to_string(model) == printed);
  check_equal(model.call(x), in_float);
}

void check_prepares(const Net::Forward& body, const Names& activations, int inputs = 1) {
  manual_seed(1);
  Net model(body);
  Example x;
  for (int i = 0; i < inputs; ++i) x.push_back(randn({16, 4}));
  check_prepares(model, x, activations);
}

}  // namespace

TEST_CASE("prepare quantizes around residual adds") {
  const Names expected{"input", "a.linear", "relu"};
  check_prepares([](Net& m, const Inputs& x) { return m.b(relu(m.a(x[0]) + x[0])); }, expected);
  check_prepares(
      [](Net& m, const Inputs& x) {
        const Tensor y = m.a(x[0]);
        y += x[0];
        return m.b(relu(y));
      },
      expected);
}

TEST_CASE("prepare quantizes concatenations, gates and several inputs") {
  check_prepares(
      [](Net& m, const Inputs& x) {
        return m.b(cat({m.a(x[0]), x[0]}));
      },
      {"input", "a.linear", "cat"});
  check_prepares(
      [](Net& m, const Inputs& x) {
        const Tensor y = m.a(x[0]);
        return m.b(y * sigmoid(y));
      },
      {"input", "a.linear", "mul"});
  check_prepares(
      [](Net& m, const Inputs& x) {
        const Tensor first = m.a(x[0]);
        return first * m.b(x[1]);
      },
      {"input", "input_1", "a.linear", "b.linear"}, 2);
}

TEST_CASE("prepare finds a parameter used through linear or matmul") {
  const Names expected{"input", "a.linear", "b.linear"};
  check_prepares([](Net& m, const Inputs& x) { return linear(m.b(m.a(x[0])), m.own); }, expected);
  check_prepares([](Net& m, const Inputs& x) { return matmul(m.b(m.a(x[0])), m.own); }, expected);
  check_prepares([](Net& m, const Inputs& x) { return matmul(m.b(m.a(x[0])), m.own->t()); },
                 expected);
  check_prepares([](Net& m, const Inputs& x) { return linear(m.b(m.a(x[0])), m.a->weight); },
                 expected);
}

TEST_CASE("prepare handles convolutions, pooling and dropout") {
  manual_seed(2);
  auto model =
      nn::sequential(nn::ConvTranspose2d(2, 6, 2, {.stride = 2}), nn::ReLU(), nn::MaxPool2d(2),
                     nn::Conv2d(6, 6, 3, {.padding = 1, .groups = 6}), nn::ReLU6(),
                     nn::AdaptiveAvgPool2d(2), nn::Flatten(), nn::Dropout(0.3), nn::Linear(24, 3));
  check_prepares(model, randn({8, 2, 4, 4}),
                 {"input", "2.max_pool", "4.hardtanh", "5.adaptive_avg_pool"});
}

TEST_CASE("prepare quantizes the projections of attention") {
  manual_seed(3);
  auto model =
      nn::sequential(nn::Embedding(11, 8), nn::LayerNorm(8),
                     nn::MultiheadAttention(8, 2, {.batch_first = true, .is_causal = true}),
                     nn::GELU(), nn::Linear(8, 3));
  check_prepares(model, randint(0, 11, {4, 5}),
                 {"1.layer_norm", "2.scaled_dot_product_attention", "3.gelu"});
}

TEST_CASE("a module called twice has one weight quantizer, and a grid for each site") {
  Net model([](Net& m, const Inputs& x) {
    const Tensor first = m.a(x[0]);
    return first + m.a(x[0] * 100);
  });
  model.a->weight->detach().copy_(eye(4));
  model.a->bias->detach().zero_();
  const Tensor x = eye(4);
  prepare(model, x);
  model(x);
  CHECK(activation_paths(model) == Names{"input", "a.linear", "mul", "a.linear_1"});
  CHECK(quantized_tensors(model).size() == 6);
  CHECK(quantizer_at(model, "a.linear").grid().scale.item() == Approx(1.0 / 255));
  CHECK(quantizer_at(model, "a.linear_1").grid().scale.item() == Approx(100.0 / 255));
}

TEST_CASE("ops in a hook that the model already had are quantized too") {
  Net model(two_layers);
  model.register_forward_pre_hook([](nn::Call& call) { call.inputs[0] = call.inputs[0] / 255; });
  check_prepares(model, rand({16, 4}) * 255, {"input", "hook_div", "relu"});
}

TEST_CASE("tied weights share one quantizer") {
  Net model(two_layers);
  model.b->weight.tie(model.a->weight);
  const Tensor x = randn({16, 4});
  check_prepares(model, x, {"input", "relu"});
  prepare(model, x);
  CHECK(quantized_tensors(model).size() == 3);
}

TEST_CASE("a prepared model works nested, cloned, and through its layers") {
  manual_seed(4);
  const Tensor x = randn({16, 4});
  const nn::Child<Net> inner = Net(two_layers);
  prepare(*inner, x, {.weight_bits = 2, .activation_bits = 4});
  inner(x);
  const Tensor expected = inner->eval()(x);

  auto outer = nn::sequential(inner, nn::ReLU(), inner);
  check_equal(outer(x), inner(relu(expected)));
  CHECK_THROWS_WITH(prepare(outer, x), mentions("0 is prepared already"));
  check_close(inner->a(x),
              linear(x, quantizer_at(*inner, "a.weight")(inner->a->weight), inner->a->bias));

  Net copy = nn::clone(*inner);
  check_equal(copy(x), expected);
  enable_fake_quant(copy, false);
  const Tensor in_float = copy(x);
  CHECK_FALSE(equal(in_float, expected));
  unprepare(copy);
  check_equal(copy(x), in_float);
  check_equal(inner(x), expected);
}

TEST_CASE("overrides select layers by pattern, and summary shows the result") {
  auto model = nn::sequential(Net(two_layers), nn::ReLU(), nn::Linear(4, 2));
  prepare(model, ones({2, 4}),
          {.weight_bits = 4,
           .activation_bits = 4,
           .overrides = {{.pattern = "0", .weight_bits = 3},
                         {.pattern = "*.b", .weight_bits = unquantized, .activation_bits = 12},
                         {.pattern = "1.relu_fake_quant", .activation_quantizer = observed}}});
  CHECK(summary(model) ==
        "quantizer              shape       bits  method    grid\n"
        "0.a.weight_fake_quant  [4, 4]      3     learned   symmetric [-4, 3] per channel\n"
        "2.weight_fake_quant    [2, 4]      4     learned   symmetric [-8, 7] per channel\n"
        "input_fake_quant       [batch, 4]  8     observed  affine [0, 255] per tensor\n"
        "0.relu_fake_quant      [batch, 4]  12    observed  affine [0, 4095] per tensor\n"
        "1.relu_fake_quant      [batch, 4]  4     observed  affine [0, 15] per tensor\n");
}

TEST_CASE("product_inputs leaves the operands of an add in float") {
  Net model([](Net& m, const Inputs& x) { return m.b(m.a(x[0]) + x[0]); });
  check_prepares(model, randn({16, 4}), {"input", "add"}, {.placement = Placement::product_inputs});
}

TEST_CASE("control flow that depends on data is refused with its place, except for weights alone") {
  const auto branch = [](Net& m, const Inputs& x) {
    return sum(x[0]).item() > 0 ? m.a(x[0]) : m.b(x[0]);
  };
  auto model = nn::sequential(nn::ReLU(), Net(branch));
  const Tensor x = randn({3, 4});
  CHECK_THROWS_WITH(prepare(model, x), mentions("1 (Net)") && mentions("reading"));
  CHECK_THROWS_WITH(prepare(model, {}), mentions("example"));
  const Tensor in_float = model(x);
  for (const Example& example : {Example(), Example(x)}) {
    prepare(model, example, {.weight_bits = 2, .activation_bits = unquantized});
    CHECK(activation_paths(model).empty());
    CHECK(bits_at(model, "1.b.weight") == 2);
    CHECK_FALSE(equal(model(x), in_float));
    unprepare(model);
  }
}

TEST_CASE("prepare changes no state, and a failed one changes nothing") {
  auto model =
      nn::sequential(nn::Linear(4, 4), nn::BatchNorm1d(4), nn::Dropout(), nn::Linear(4, 2));
  model[2]->eval();
  const Tensor x = randn({5, 4});
  const Tensor random_state = default_generator().get_state();
  model[3]->register_buffer("weight_fake_quant", ones({1}));
  const std::string printed = to_string(model);
  CHECK_THROWS_WITH(prepare(model, x), mentions("weight_fake_quant"));
  CHECK_THROWS_WITH(prepare(model, ones({5, 3})), mentions("[5, 3]"));
  CHECK_THROWS_WITH(prepare(model, x, {.weight_bits = 0}), mentions("weight_bits"));
  CHECK_THROWS_WITH(prepare(model, x, {.overrides = {{"head", 4}}}), mentions("'head'"));
  CHECK_THROWS_WITH(unprepare(model), mentions("not prepared"));
  CHECK(to_string(model) == printed);

  prepare(model, x, {.overrides = {{"3", unquantized}}});
  CHECK((model.is_training() && model[1]->is_training() && !model[2]->is_training()));
  check_equal(nn::state_dict(model).at("1.running_mean"), zeros({4}));
  check_equal(default_generator().get_state(), random_state);
}

TEST_CASE("NaN is an error that names the layer, and the next batch works") {
  Net model([](Net& m, const Inputs& x) { return m.b(sqrt(x[0])); });
  const Tensor good = eye(4);
  prepare(model, good, {.placement = Placement::product_inputs});
  const Tensor expected = model(good);
  CHECK_THROWS_WITH(model(good * 9 - 1), mentions("sqrt_fake_quant") && mentions("NaN"));
  check_equal(model(good), expected);
}

TEST_CASE("a forward that throws leaves the master weights in place") {
  Net model([](Net& m, const Inputs& x) { return m.a(matmul(x[0], m.own)); });
  const Tensor x = randn({3, 4});
  prepare(model, x);
  const Tensor expected = model(x);
  model.eval();
  CHECK_THROWS_AS(model(ones({3, 5})), ValueError);
  CHECK_THROWS_AS(model.a(ones({3, 5})), ValueError);
  CHECK_THROWS_WITH(model(x, x), mentions("2 inputs"));
  CHECK(model.own->id() == model.own.master().id());
  CHECK(model.a->weight->id() == model.a->weight.master().id());
  CHECK_FALSE(InterceptorScope::active());
  check_close(model(x), expected);
}

TEST_CASE("an optimizer made before prepare says that it lacks the scales") {
  Net model(two_layers);
  nn::SGD early(model.parameters());
  const Tensor x = randn({3, 4});
  prepare(model, x, {.weight_bits = 4, .activation_bits = 4});
  sum(model(x)).backward();
  CHECK_THROWS_WITH(early.step(), mentions("fake_quant.scale"));
}

TEST_CASE("an op that only training runs may not take another's quantizer") {
  Net noisy([](Net& m, const Inputs& x) {
    const Tensor y = m.is_training() ? x[0] + randn_like(x[0]) : x[0];
    return m.b(m.a(y) + y);
  });
  const Tensor x = randn({3, 4});
  prepare(noisy, x);
  CHECK_THROWS_WITH(noisy(x), mentions("2 add op(s), but 1"));

  // An op of another kind, or a block that is skipped, takes nothing.
  Net skipping([](Net& m, const Inputs& x) {
    return m.is_training() ? m.b(nn::dropout(x[0], 0.5, true)) : two_layers(m, x);
  });
  prepare(skipping, x);
  CHECK_NOTHROW(skipping(x));
}

TEST_CASE("a batch that a layer refuses for its shape moves no grid") {
  auto model = nn::sequential(nn::Linear(4, 4), nn::BatchNorm1d(4), nn::Linear(4, 2));
  const Tensor x = randn({8, 4});
  prepare(model, x, {.weight_bits = 4, .activation_bits = 4, .input_bits = GENERATE(4, 8)});
  auto twin = nn::clone(model);
  for (int step = 0; step < 2; ++step) {
    CHECK_THROWS_WITH(model(randn({8, 5}) * 100), mentions("[8, 5]"));
    CHECK_THROWS_WITH(model(randn({1, 4}) * 100), mentions("larger batch"));
    check_equal(model(x), twin(x));
  }
}

TEST_CASE("a model with a prepared part is told from one that is not prepared") {
  auto model = nn::sequential(nn::ReLU(), Net(two_layers));
  prepare(*model[1], randn({3, 4}));
  CHECK_THROWS_WITH(convert(model), mentions("only its part '1'"));
}

TEST_CASE("summary names the products whose weight stays in float") {
  const auto body = [unregistered = randn({4, 4})](Net& m, const Inputs& x) {
    return linear(linear(m.a(x[0]), *m.own * 2), unregistered);
  };
  Net model(body);
  prepare(model, randn({3, 4}));
  CHECK_THAT(summary(model), mentions("float weight in the model (linear)") &&
                                 mentions("float weight in the model (linear_1)") &&
                                 !mentions("float weight in a"));
}

TEST_CASE("a child's weight is quantized when its parent masks it and never calls the child") {
  Net model([](Net& m, const Inputs& x) {
    return linear(x[0], *m.a->weight * tril(ones({4, 4})));
  });
  prepare(model, eye(4), {.weight_bits = 2, .activation_bits = unquantized});
  const Tensor output = model(eye(4));
  check_close(output.t(), tril(quantizer_at(model, "a.weight")(model.a->weight)));
}

TEST_CASE("a state does not depend on the order in which independent ops run") {
  const auto in_order = [](bool small_first) {
    manual_seed(0);
    return Net([small_first](Net& m, const Inputs& x) {
      Tensor small = small_first ? relu(m.a(x[0])) : Tensor();
      const Tensor large = relu(m.a(x[0] * 100));
      if (!small_first) small = relu(m.a(x[0]));
      return m.b(small + large);
    });
  };
  Net saved = in_order(true), loaded = in_order(false);
  const Tensor x = randn({16, 4});
  for (Net* model : {&saved, &loaded}) prepare(*model, x, {.activation_quantizer = learned});
  saved(x);
  nn::load_state_dict(loaded, nn::state_dict(saved));
  check_equal(loaded.eval()(x), saved.eval()(x));
  CHECK(activation_paths(loaded) == Names{"input", "relu", "mul", "relu_1", "add"});
  CHECK(activation_paths(saved) == activation_paths(loaded));  // Optimizers' states go by position.
}
