#include <stepgrad/core.hpp>
#include <stepgrad/core/autograd/node.hpp>
#include <stepgrad/core/ops/in_place.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

#include "support/testing.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

using Names = std::vector<std::string>;

Tensor leaf(std::initializer_list<Scalar> values, DType dtype = float32) {
  return tensor(values, dtype).requires_grad_();
}

Tensor cube(const Tensor& x, double factor = 3) {
  Op op("cube", {x});
  return op.finish(x * x * x, [factor, x = Saved(x)](const Tensor& grad) {
    return Gradients{grad * factor * *x * *x};
  });
}

struct Recorder : Interceptor {
  Tensor intercept(const OpCall& call, Tensor result) override {
    calls.push_back(call);
    names.push_back(call.name);
    return call.name == doubled ? result * 2 : result;
  }
  void escape(const char* /*how*/, const Tensor& /*x*/) override { ++escapes; }

  std::string doubled;
  std::vector<OpCall> calls;
  Names names;
  int escapes = 0;
};

}  // namespace

TEST_CASE("a million-op chain runs backward and is freed") {
  const Tensor x = ones({1}).requires_grad_();
  Tensor y = x;
  for (int i = 0; i < 1'000'000; ++i) y = y + x;
  y.backward();
  y = {};
  CHECK(x.grad().item() == 1'000'001);
}

TEST_CASE("gradients add up over paths and over passes, and share no memory") {
  const Tensor a = leaf({2.0});
  const Tensor b = leaf({5.0});
  const Tensor seed = ones({1});
  (a + b).backward(seed);
  a.grad().zero_();
  CHECK((b.grad().item() == 1 && seed.item() == 1));
  const Tensor shared = a * b;
  (shared * shared + shared).backward();
  CHECK(a.grad().item() == 21 * 5);
  CHECK(b.grad().item() == 1 + 21 * 2);
}

TEST_CASE("detach and NoGrad cut the graph") {
  const Tensor x = leaf({3.0});
  (x * x.detach()).backward();
  CHECK(x.grad().item() == 3);
  CHECK(x.detach().raw_data() == x.raw_data());
  {
    const NoGrad no_grad;
    CHECK(!(x * 2).requires_grad());
    CHECK_THROWS_WITH((x * 2).backward(), mentions("NoGrad"));
  }
  CHECK((x * 2).requires_grad());
  CHECK(!x.to(int64).requires_grad());
}

TEST_CASE("a graph runs backward once, unless it is retained") {
  const Tensor x = leaf({3.0});
  const Tensor y = x * x;
  y.backward({}, true);
  y.backward();
  CHECK_THROWS_WITH((y + x).backward(), mentions("retain_graph"));
  CHECK(x.grad().item() == 12);
}

TEST_CASE("only leaves and retained tensors keep a gradient") {
  const Tensor x = leaf({3.0});
  const Tensor kept = x * 2;
  kept.retain_grad();
  const Tensor dropped = kept * 5;
  dropped.backward();
  CHECK(kept.grad().item() == 5);
  CHECK(!dropped.grad().defined());
  CHECK_THROWS_WITH(kept.requires_grad_(false), mentions("detach"));
  CHECK_THROWS_AS(tensor({1}).requires_grad_(), TypeError);
  CHECK_THROWS_AS(leaf({1.0, 2.0}).backward(), ValueError);
}

TEST_CASE("a user's op has its own gradient, and gradcheck tells right from wrong") {
  const Tensor x = leaf({0.5, -2.0}, float64);
  const auto wrong = [](const std::vector<Tensor>& in) { return cube(in[0], 2.9); };
  CHECK(gradcheck([](const std::vector<Tensor>& in) { return cube(in[0]); }, {x}));
  CHECK(!gradcheck(wrong, {x}, {.raise_exception = false}));
  CHECK_THROWS_WITH(gradcheck(wrong, {x}), mentions("element 0 of input 0"));
  CHECK_THROWS_AS(gradcheck(wrong, {leaf({1.0})}), TypeError);
  CHECK_THROWS_AS(gradcheck(wrong, {x.detach()}), ValueError);
  CHECK(!x.grad().defined());
}

TEST_CASE("a gradient of the wrong shape names its op") {
  const Tensor x = leaf({1.0, 2.0});
  const auto broken = [&] {
    Op op("broken", {x});
    return op.finish(sum(x), [](const Tensor&) { return Gradients{ones({3})}; });
  };
  CHECK_THROWS_WITH(broken().backward(), mentions("backward of broken"));
}

TEST_CASE("overwriting a saved tensor is an error that changes no gradient") {
  const Tensor x = leaf({1.0, 2.0});
  const Tensor other = leaf({1.0});
  const Tensor factor = ones({2});
  const Tensor y = sum(x * factor) + other;
  factor[0].fill_(9);
  CHECK_THROWS_WITH(y.backward(), mentions("mul") && mentions("overwritten"));
  CHECK(!other.grad().defined());
}

TEST_CASE("a leaf is updated in place, and only under NoGrad") {
  const Tensor w = leaf({1.0, 2.0});
  const void* memory = w.raw_data();
  sum(w * w).backward();
  CHECK_THROWS_WITH(w -= 0.25 * w.grad(), mentions("NoGrad"));
  CHECK_THROWS_WITH(w.zero_(), mentions("NoGrad"));
  const NoGrad no_grad;
  w -= 0.25 * w.grad();
  check_equal(w, tensor({0.5, 1.0}));
  CHECK((w.raw_data() == memory && w.requires_grad() && w.is_leaf()));
}

TEST_CASE("compound assignment in a forward pass is differentiated") {
  const auto forward = [](const std::vector<Tensor>& in) {
    Tensor out = exp(in[0]);
    out += in[0];
    out *= out;
    Tensor total = zeros({2}, float64);
    total -= out;
    Tensor scores = mean(stack({total, out * 3}), 0).reshape({1, 2});
    scores /= in[0];
    return scores;
  };
  const Tensor x = leaf({0.5, -2.0}, float64);
  check_close(forward({x})[0], square(exp(x) + x) / x);
  CHECK(gradcheck(forward, {x}));
  const Tensor y = x * 2;
  CHECK_THROWS_WITH(y[0] += 1, mentions("view"));

  const Tensor rows = embedding(tensor({1}), x.unsqueeze(1));
  rows += square(rows);
  rows.backward();
  check_close(x.grad(), tensor({0, -3}));
}

TEST_CASE("an interceptor sees a composed op as one, with its inputs and attributes") {
  Recorder recorder;
  const Tensor x = randn({2, 4, 3}).requires_grad_();
  {
    const InterceptorScope scope(&recorder);
    const Tensor y = group_norm(clamp(cube(x) * 2, 0), 2);
    sum(roll(y, 1), -1).backward(ones({2, 4}));
  }
  REQUIRE(recorder.names == Names{"cube", "mul", "clamp", "group_norm", "roll", "sum"});
  CHECK(recorder.escapes == 0);
  CHECK(recorder.calls[0].inputs[0].id() == x.id());
  check_equal(recorder.calls[1].inputs[1], scalar_tensor(2.0));
  CHECK(recorder.calls[2].attributes.real("max") == std::numeric_limits<double>::infinity());
  CHECK(recorder.calls[3].attributes.integer("groups") == 2);
  CHECK(recorder.calls[5].attributes.shape("dims") == Shape{2});
}

TEST_CASE("an interceptor may replace results, and an outer one sees its ops") {
  Recorder outer;
  Recorder inner;
  inner.doubled = "add";
  const Tensor x = leaf({3.0});
  Tensor y;
  {
    const InterceptorScope outer_scope(&outer);
    const InterceptorScope inner_scope(&inner);
    y = x + 1;
  }
  y.backward();
  CHECK((y.item() == 8 && x.grad().item() == 2));
  CHECK(inner.names == Names{"add"});
  CHECK(outer.names == Names{"add", "mul"});
}

TEST_CASE("an interceptor sees compound assignment as the plain op, also without gradients") {
  Recorder recorder;
  recorder.doubled = "add";
  const Tensor x = ones({1});
  const uint64_t before = x.id();
  {
    const InterceptorScope scope(&recorder);
    x += 2;
  }
  CHECK((x.item() == 6 && recorder.escapes == 0));
  REQUIRE(recorder.names == Names{"add"});
  CHECK(recorder.calls[0].inputs[0].id() == before);
  CHECK(recorder.calls[0].inputs[0].item() == 1);
}

TEST_CASE("an interceptor hears of values that leave, and survives an op that throws") {
  Recorder recorder;
  const Tensor x = ones({2});
  const InterceptorScope scope(&recorder);
  CHECK(x.to_vector().size() == 2);
  x.zero_();
  CHECK(recorder.escapes == 2);
  CHECK_THROWS_AS(x + ones({3}), ValueError);
  {
    const Unobserved unobserved;
    CHECK(sum(x).item() == 0);
  }
  exp(x);
  CHECK(recorder.names == Names{"exp"});
}

TEST_CASE("any op can be applied in place, by the rules of +=") {
  const auto rectify = [](const Tensor& x) { return relu(x); };
  const Tensor plain = tensor({-1.0, -2.0, 3.0});
  apply_in_place("relu_", plain.narrow(0, 1, 2), rectify);
  CHECK(plain.to_vector() == std::vector<float>{-1, 0, 3});

  const Tensor x = leaf({-1, 2});
  CHECK_THROWS_WITH(apply_in_place("relu_", x, rectify), mentions("leaf"));
  const Tensor y = x * 3;
  apply_in_place("relu_", y, rectify);
  sum(y).backward();
  CHECK(x.grad().to_vector() == std::vector<float>{0, 3});
}

TEST_CASE("a node's hook replaces the gradient that it keeps and passes on") {
  const Tensor x = leaf({1, 2});
  const Tensor y = x * 3;
  y.impl().node->hooks.emplace_back([](const Tensor& grad) { return grad * 2; });
  x.impl().node->hooks.emplace_back([](const Tensor& grad) { return grad + 1; });
  sum(y).backward();
  CHECK(x.grad().to_vector() == std::vector<float>{7, 7});
}

TEST_CASE("lent memory can change unseen, and no deferred value goes stale") {
  const Tensor x = tensor({-1.0, 2.0});
  const Tensor before = relu(x);
  auto* values = const_cast<float*>(x.data<float>());
  x.impl().storage->lend();
  const Tensor after = relu(x);
  values[1] = 5;
  CHECK(before.to_vector() == std::vector<float>{0, 2});
  CHECK(after.to_vector() == std::vector<float>{0, 2});
}
