#include <cmath>
#include <stepgrad/nn.hpp>

#include "support/fixture.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using nn::Reduction;
namespace F = nn::functional;

namespace {

void check_reductions(const std::string& name, FunctionRef<Tensor(const Inputs&, Reduction)> loss) {
  const Fixture fixture("losses");
  fixture.check(name + "/none", [&](const Inputs& x) { return loss(x, Reduction::none); });
  fixture.check(name + "/mean", [&](const Inputs& x) { return loss(x, Reduction::mean); });
  fixture.check(name + "/sum", [&](const Inputs& x) { return loss(x, Reduction::sum); });
}

}  // namespace

TEST_CASE("losses over classes agree with PyTorch") {
  const Fixture fixture("losses");
  for (const char* name : {"cross_entropy_1", "cross_entropy_10", "cross_entropy_37", "float64",
                           "unbatched", "all_ignored"})
    fixture.check(name, [](const Inputs& x) { return F::cross_entropy(x[0], x[1]); });
  fixture.check("extreme", [](const Inputs& x) {
    return F::cross_entropy(x[0], x[1], {.reduction = Reduction::none});
  });
  for (const char* name : {"smoothed", "spatial", "probabilities"}) {
    check_reductions(name, [](const Inputs& x, Reduction r) {
      return F::cross_entropy(
          x[0], x[1], {.weight = x[2], .ignore_index = 1, .reduction = r, .label_smoothing = 0.2});
    });
  }
  check_reductions("nll", [](const Inputs& x, Reduction r) {
    return F::nll_loss(x[0], x[1], {.weight = x[2], .ignore_index = 1, .reduction = r});
  });
  fixture.check("multi_margin", [](const Inputs& x) { return F::multi_margin_loss(x[0], x[1]); });
  check_reductions("multi_margin_squared", [](const Inputs& x, Reduction r) {
    return F::multi_margin_loss(x[0], x[1],
                                {.p = 2, .margin = 0.5, .weight = x[2], .reduction = r});
  });
}

TEST_CASE("elementwise losses agree with PyTorch") {
  const Fixture fixture("losses");
  check_reductions("mse",
                   [](const Inputs& x, Reduction r) { return F::mse_loss(x[0], x[1], {r}); });
  check_reductions("l1", [](const Inputs& x, Reduction r) { return F::l1_loss(x[0], x[1], {r}); });
  check_reductions("bce", [](const Inputs& x, Reduction r) {
    return F::binary_cross_entropy(x[0], x[1], {x[2], r});
  });
  fixture.check("bce_saturated",
                [](const Inputs& x) { return F::binary_cross_entropy(x[0], x[1]); });
  check_reductions("bce_logits", [](const Inputs& x, Reduction r) {
    return F::binary_cross_entropy_with_logits(x[0], x[1], {x[2], r, x[3]});
  });
  fixture.check("kl",
                [](const Inputs& x) { return F::kl_div(x[0], x[1], {Reduction::batchmean}); });
  check_reductions("kl_log", [](const Inputs& x, Reduction r) {
    return F::kl_div(x[0], x[1], {r, true});
  });
  check_reductions("hinge", [](const Inputs& x, Reduction r) {
    return F::hinge_loss(x[0], x[1], {0.5, r});
  });
  check_reductions("hinge_embedding", [](const Inputs& x, Reduction r) {
    return F::hinge_embedding_loss(x[0], x[1], {0.5, r});
  });
}

TEST_CASE("cross-entropy agrees with finite differences") {
  manual_seed(3);
  const Tensor labels = tensor({2, -100, 0}), weight = rand({11}, float64);
  on_every_isa([&] {
    CHECK(gradcheck(
        [&](const Inputs& x) {
          return F::cross_entropy(x[0], labels, {.weight = weight, .label_smoothing = 0.1});
        },
        {randn({3, 11}, float64).requires_grad_()}));
  });
}

TEST_CASE("cross-entropy gives the same bits on any number of threads, and no denormal gradient") {
  manual_seed(4);
  const Tensor logits = randn({1001, 37}) * 30, labels = randint(0, 37, {1001}, uint8);
  const auto run = [&] {
    const Tensor x = logits.clone().requires_grad_(), loss = F::cross_entropy(x, labels);
    loss.backward();
    return cat({loss.reshape({1}), x.grad().flatten()});
  };
  const Tensor expected = run();
  for (const int threads : {1, 2, 4}) with_threads(threads, [&] { check_equal(run(), expected); });
  CHECK(min(where(expected == 0, 1, abs(expected))).item() > 1e-30);
}

TEST_CASE("cross-entropy passes NaN on, and takes an empty batch") {
  on_every_isa([] {
    for (const int column : {0, 5, 36}) {
      const Tensor logits = zeros({1, 37});
      logits[0][column].fill_(NAN);
      CHECK(std::isnan(F::cross_entropy(logits, tensor({1})).item()));
    }
  });
  CHECK(F::cross_entropy(zeros({0, 3}), zeros({0}, int64), {.reduction = Reduction::sum}).item() ==
        0);
}

TEST_CASE("losses refuse wrong labels, shapes and ranges") {
  const Tensor x = zeros({2, 3});
  CHECK_THROWS_WITH(F::cross_entropy(x, tensor({0, 3})), mentions("label 3") && mentions("0 to 2"));
  CHECK_THROWS_AS(F::cross_entropy(x, tensor({0, -1})), IndexError);
  CHECK_THROWS_AS(F::multi_margin_loss(x, tensor({0, -100})), IndexError);
  CHECK_THROWS_AS(F::cross_entropy(x, tensor({0.0, 1.0})), TypeError);
  CHECK_THROWS_WITH(F::cross_entropy(x, tensor({0, 1, 2})), mentions("[3]") && mentions("[2, 3]"));
  CHECK_THROWS_WITH(F::cross_entropy(x, tensor({0, 1}), {.weight = ones({2})}), mentions("weight"));
  CHECK_THROWS_WITH(F::cross_entropy(x, tensor({0, 1}), {.label_smoothing = 2}),
                    mentions("label_smoothing"));
  CHECK_THROWS_WITH(F::mse_loss(zeros({4, 1}), zeros({4})), mentions("[4, 1]") && mentions("[4]"));
  CHECK_THROWS_WITH(F::binary_cross_entropy(x + 2, x), mentions("with_logits"));
  CHECK_THROWS_WITH(F::binary_cross_entropy(x, x, {.weight = ones({5, 1, 1})}),
                    mentions("weights"));
  CHECK_THROWS_WITH(F::hinge_loss(x, x), mentions("1 or -1"));
}
