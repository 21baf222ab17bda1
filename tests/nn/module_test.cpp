#include <stepgrad/nn.hpp>

#include "support/testing.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using Names = std::vector<std::string>;

namespace {

struct Gain : nn::Module {
  nn::Parameter gain = register_parameter("gain", full({2}, 2.0));
  nn::Buffer offset = register_buffer("offset", ones({2}));
  Tensor forward(const Tensor& x) override { return x * gain + offset; }
};

struct Pair : nn::Module {
  nn::Child<Gain> first = register_module("first", Gain());
  nn::Child<Gain> second = register_module("second", Gain());
  Tensor forward(const Tensor& x) override { return second(first(x)); }
};

struct WithConstMembers : nn::Module {
  const nn::Parameter gain = register_parameter("gain", ones({2}));
  const nn::Child<Gain> inner = register_module("inner", Gain());
  Tensor forward(const Tensor& x) override { return gain * inner(x); }
};

struct WithDestructor : Pair {
  WithDestructor() = default;
  WithDestructor(const WithDestructor&) = default;
  ~WithDestructor() override = default;
};

template <class M>
constexpr bool has_public_forward = requires(M& module) {
  module.forward(Tensor());
};

template <class Items>
Names names_of(const Items& items) {
  Names names;
  for (const auto& item : items) names.push_back(item.first);
  return names;
}

double output_of(nn::Module& module) { return module(ones({2}))[0].item(); }

void triple_gain(nn::Call& call) { call.substitute("gain", call.parameter("gain") * 3); }

}  // namespace

TEST_CASE("a module lists its parts by dotted path, and what is tied or shared once") {
  Pair model;
  CHECK(names_of(model.named_parameters()) == Names{"first.gain", "second.gain"});
  CHECK(names_of(model.named_buffers()) == Names{"first.offset", "second.offset"});
  CHECK(&model.get_submodule("second") == model.second.get());
  model.second->gain.tie(model.first->gain);
  model.register_module("again", model.first);
  CHECK(names_of(model.named_parameters()) == Names{"first.gain"});
  CHECK(names_of(model.named_modules()) == Names{"", "first", "second"});
  sum(model(ones({2}))).backward();  // g (g + 1) + 1
  check_equal(model.first->gain->grad(), full({2}, 5.0));
}

TEST_CASE("modes, freezing and dtype reach every part, and keep ties") {
  Pair model;
  model.second->gain.tie(model.first->gain);
  CHECK_FALSE(model.eval().get_submodule("first").is_training());
  CHECK(model.to(float64)(ones({2}, float64)).dtype() == float64);
  CHECK(model.parameters().size() == 1);
  CHECK(model.first->offset->dtype() == float64);
  CHECK_FALSE(model.requires_grad_(false)(ones({2})).requires_grad());
}

TEST_CASE("hooks replace inputs and outputs, in order, until they are removed") {
  Gain model;
  const auto before =
      model.register_forward_pre_hook([](nn::Call& call) { call.inputs[0] = call.inputs[0] + 1; });
  model.register_forward_hook([](nn::Call& call) { call.output = call.output * 10; });
  model.register_forward_hook([](nn::Call& call) { call.output = call.output + 1; });
  CHECK(output_of(model) == 51);
  before.remove();
  before.remove();
  CHECK(output_of(model) == 31);

  nn::HookHandle once;
  once = model.register_forward_hook([&](nn::Call& call) {
    once.remove();
    call.output = -call.output;
  });
  CHECK(output_of(model) == -31);
  CHECK(output_of(model) == 31);
}

TEST_CASE("a substitute lasts one call, stacks, and passes its gradient to the master") {
  Gain model;
  model.register_forward_pre_hook(triple_gain);
  model.register_forward_pre_hook(triple_gain);
  model.register_forward_hook([&](nn::Call& /*call*/) {
    check_equal(model.parameters()[0], full({2}, 2.0));
    check_equal(nn::state_dict(model).at("gain"), full({2}, 2.0));
  });
  const Tensor y = model(ones({2}));
  check_equal(y, full({2}, 19.0));
  check_equal(model.gain, full({2}, 2.0));
  sum(y).backward();
  check_equal(model.gain->grad(), full({2}, 9.0));
}

TEST_CASE("whatever throws during a call, every master is back and the next call works") {
  Pair model;
  model.register_forward_pre_hook(
      [&](nn::Call& call) { call.substitute(model.first->gain, zeros({2})); });
  model.second->register_forward_pre_hook(triple_gain);
  const auto fail = [](nn::Call& /*call*/) { throw std::runtime_error("not ours"); };
  for (const bool before : {true, false}) {
    const auto handle = before ? model.second->register_forward_pre_hook(fail)
                               : model.second->register_forward_hook(fail);
    CHECK_THROWS_WITH(model(ones({2})), "not ours");
    handle.remove();
  }
  CHECK_THROWS_AS(model(ones({3})), ValueError);
  CHECK(nn::Call::current() == nullptr);
  check_equal(model.first->gain, full({2}, 2.0));
  check_equal(model.second->gain, full({2}, 2.0));
  CHECK(output_of(model) == 7);
}

TEST_CASE("an error names the innermost layer by its path") {
  auto model = nn::sequential(nn::Identity(), nn::sequential(nn::Linear(3, 4), nn::Linear(5, 1)));
  CHECK_THROWS_WITH(model(ones({3})), mentions("1.1 (Linear): "));
}

TEST_CASE("a clone shares nothing, and keeps ties, shared modules, hooks and modes") {
  Pair model;
  model.second->gain.tie(model.first->gain);
  const auto handle = model.first->register_forward_pre_hook(triple_gain);
  const nn::Child<Gain> extra = model.register_module("extra", Gain());
  model.register_forward_hook([extra](nn::Call& call) { call.output = extra(call.output); });
  model.eval();

  Pair copy = nn::clone(model);
  CHECK(output_of(copy) == 31);
  CHECK_FALSE(copy.first->is_training());
  CHECK(copy.parameters().size() == 2);
  const NoGrad no_grad;
  for (const Tensor& parameter : copy.parameters()) parameter.fill_(1);
  copy.first->offset->zero_();
  CHECK(output_of(copy) == 5);
  copy.first->remove_hook(handle);
  CHECK(output_of(copy) == 3);
  CHECK(output_of(model) == 31);
}

TEST_CASE("a module's members stay its registered parts when it is handed over or cloned") {
  auto model = nn::sequential(WithConstMembers(), WithDestructor());
  auto copy = nn::clone(model);
  for (nn::Sequential* each : {&model, &copy}) {
    sum((*each)(ones({2}))).backward();
    REQUIRE(each->parameters().size() == 4);
    for (const Tensor& parameter : each->parameters()) CHECK(parameter.grad().defined());
  }
}

TEST_CASE("a sequence runs only its own row, and can share a layer") {
  const nn::Child<Gain> shared = Gain();
  auto model = nn::sequential(shared, shared);
  model.register_module("aside", Gain());
  model.append("last", nn::Hardtanh(0, 100));
  CHECK(output_of(model) == 7);
  CHECK(model.size() == 3);
  CHECK(model[-1].as<nn::Hardtanh>()->max_val == 100);
  CHECK_FALSE(model[0].as<nn::Hardtanh>());
  CHECK_THROWS_AS(model[3], IndexError);
  const auto copy = nn::clone(model);
  CHECK(copy[0].get() == copy[1].get());
  CHECK(copy[0].get() != shared.get());
}

TEST_CASE("misusing a module is an error that says what to do") {
  Pair model;
  CHECK_THROWS_WITH(Pair(model), mentions("nn::clone"));
  CHECK_THROWS_WITH(model.register_buffer("first", ones({1})), mentions("already"));
  CHECK_THROWS_WITH(model.register_buffer("a.b", ones({1})), mentions("dot"));
  CHECK_THROWS_WITH(model.first->register_module("self", model.first), mentions("contain"));
  CHECK_THROWS_WITH(model.get_submodule("third"), mentions("'first' 'second'"));
  CHECK_THROWS_WITH(model(ones({2}), ones({2})), mentions("forward_many"));
  CHECK_THROWS_WITH(nn::ModuleList()(ones({2})), mentions("no forward"));
  CHECK_THROWS_WITH(model.first->gain.tie(nn::Linear(2, 2).weight), mentions("[2, 2]"));
  model.first->register_forward_pre_hook(
      [](nn::Call& call) { call.substitute("gain", ones({1})); });
  CHECK_THROWS_WITH(model(ones({2})), mentions("first (Gain)") && mentions("[1]"));

  Gain moved;
  const auto owner = nn::sequential(std::move(moved));
  CHECK_THROWS_WITH(moved(ones({2})), mentions("moved"));  // NOLINT(bugprone-use-after-move)
  CHECK_THROWS_WITH(nn::clone(moved), mentions("moved"));
  CHECK_THROWS_WITH(moved.register_forward_hook([](nn::Call& /*call*/) {}), mentions("moved"));
}

TEST_CASE("a child asked for as another class is empty, and using it is an error") {
  auto model = nn::sequential(nn::ReLU());
  CHECK_FALSE(model[0].as<nn::Linear>());
  CHECK_THROWS_WITH(model[0].as<nn::Linear>()->weight, mentions("empty"));
}

TEST_CASE("a child that is unregistered from a Sequential no longer runs") {
  auto model = nn::sequential(Gain(), Gain());
  model.unregister_module("0");
  CHECK(model.size() == 1);
  CHECK(output_of(model) == 3);
  CHECK(names_of(model.named_parameters()) == Names{"1.gain"});
}

TEST_CASE("forward cannot be called directly, which would skip the hooks") {
  CHECK(has_public_forward<Pair>);
  CHECK(!has_public_forward<nn::Module>);
  CHECK(!has_public_forward<nn::Sequential>);
  CHECK(!has_public_forward<nn::Linear>);

  Pair model;
  CHECK_THROWS_AS(model.forward(ones({2})), Error);
  CHECK_THROWS_AS(nn::clone(model).forward(ones({2})), Error);
  CHECK(output_of(model) == 7);
  CHECK(model.first(ones({2}))[0].item() == 3);

  struct NoModule {
    nn::Child<Pair> whole = Pair();
    Tensor forward(const Tensor& x) const { return whole(x); }
  };
  CHECK(NoModule().forward(ones({2}))[0].item() == 7);
}
