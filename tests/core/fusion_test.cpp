// Pending tensors must behave as if every op had been computed at once.
#include <stepgrad/core/fusion/pending.hpp>

#include "support/trials.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

Inputs image_and_parameters(const Shape& shape) {
  const Tensor gamma = randn({shape[1]});
  if (shape[1] > 2) gamma[1].zero_();
  return {arranged_somehow(randn(shape)), gamma, randn({shape[1]})};
}

Tensor normalize(const Tensor& x, const Inputs& in) {
  return batch_norm(x, {}, {}, in[1], in[2], true);
}

Tensor apply_step(int64_t step, const Tensor& x, const Inputs& in) {
  switch (step) {
    case 0: return normalize(x, in);
    case 1: return batch_norm(x, zeros_like(in[1]), ones_like(in[1]), in[1], in[2]);
    case 2: return relu(x);
    case 3: return hardtanh(x, -0.5, 1);
    case 4: return max_pool2d(x, 2, {.stride = 1});
    case 5: return avg_pool2d(x, 2, {.stride = 1});
    case 6: return x + relu(x);
    default: return x * x + x;
  }
}

}  // namespace

TEST_CASE("random chains give the same values and gradients fused and unfused") {
  manual_seed(1);
  for (int trial = 0; trial < 150; ++trial) {
    const int64_t channels = trial % 25 == 0 ? 131 : pick(1, 18);
    const Inputs in = image_and_parameters({pick(2, 3), channels, pick(6, 7), pick(6, 7)});
    const Shape steps{pick(0, 3), pick(0, 7), pick(0, 7), pick(0, 7)};
    INFO("steps " << to_string(steps) << " on " << to_string(in[0].shape()));
    const auto chain = [&](const Inputs& leaves) {
      Tensor x = leaves[0];
      for (const int64_t step : steps) x = apply_step(step, x, leaves);
      return x;
    };
    on_every_isa([&] {
      const Inputs fused = value_and_gradients(chain, in);
      const Unfused unfused;
      const Inputs plain = value_and_gradients(chain, in);
      check_equal(fused[0], plain[0]);
      check_all_close(fused, plain, 1e-3);
    });
  }
}

TEST_CASE("batch norm, ReLU and max pooling stay pending") {
  const Inputs in = image_and_parameters({2, 3, 4, 4});
  const Pending pending = pending_of(max_pool2d(relu(normalize(in[0], in)), 2));
  CHECK(pending.affine.defined());
  CHECK(pending.low == 0);
  const Unfused unfused;
  CHECK(pending_of(relu(in[0])).is_plain());
}

TEST_CASE("a pending result keeps its values when its source is overwritten") {
  std::vector<float> memory{-1, 2, 3, -4};
  const Tensor own = tensor(memory).reshape({1, 1, 4});
  const Inputs results{relu(own), relu(from_blob(memory.data(), {1, 1, 4}, float32))};
  own.fill_(9);
  std::fill(memory.begin(), memory.end(), 9.F);
  for (const Tensor& y : results) {
    check_equal(max_pool1d(y, 2).flatten(), tensor({2.0, 3.0}));
    check_equal((y + y).flatten(), tensor({0.0, 4.0, 6.0, 0.0}));
    check_equal(y.flatten(), tensor({0.0, 2.0, 3.0, 0.0}));
  }
}

TEST_CASE("a pending result that is overwritten stands for its new values") {
  const Tensor x = tensor({-1.0, 2.0}).reshape({1, 1, 2});
  const Tensor y = relu(x);
  y[0][0][0].fill_(5);
  CHECK(max_pool1d(y, 2).item() == 5);
  check_equal(x.flatten(), tensor({-1.0, 2.0}));
}

TEST_CASE("backward through an overwritten source is an error") {
  const Tensor x = tensor({-1.0, 2.0}).requires_grad_();
  const Tensor y = sum(relu(x));
  x.detach().fill_(1);
  CHECK_THROWS_WITH(y.backward(), mentions("overwritten"));
}

TEST_CASE("retain_grad, detach and NoGrad hold for pending tensors") {
  const Tensor x = tensor({-1.0, 2.0, 4.0, 3.0}).reshape({1, 1, 4}).requires_grad_();
  const Tensor chosen = tensor({0.0, 1.0, 1.0, 0.0}).reshape({1, 1, 4});
  const Tensor y = relu(x);
  CHECK_FALSE(max_pool1d(y.detach(), 2).requires_grad());
  Tensor cut;
  {
    const NoGrad no_grad;
    CHECK_FALSE(max_pool1d(y, 2).requires_grad());
    cut = hardtanh(normalize(x, {x, ones({1}), zeros({1})}), -9, 9);
  }
  CHECK_FALSE(max_pool1d(cut, 2).requires_grad());
  sum(max_pool1d(cut.requires_grad_(), 2)).backward();
  check_equal(cut.grad(), chosen);
  CHECK_FALSE(x.grad().defined());

  y.retain_grad();
  sum(max_pool1d(y, 2)).backward();
  check_equal(y.grad(), chosen);
  check_equal(x.grad(), chosen);
}

TEST_CASE("max pooling keeps codes") {
  manual_seed(2);
  const Codes codes{randint(0, 16, {2, 5, 4, 4}, uint8), {0.3F}, {4}, {}, 15};
  const auto pooled = [](const Inputs& x) { return max_pool2d(x[0], 2); };
  const Inputs actual = value_and_gradients(pooled, {from_codes(codes)});
  CHECK(codes_of(actual[0]));
  check_all_close(actual, value_and_gradients(pooled, {decode(codes)}), 0);
}

TEST_CASE("fused passes give the same bits on 1, 2 and 4 threads") {
  manual_seed(3);
  const Inputs in = image_and_parameters({13, 24, 30, 31});
  const auto chain = [](const Inputs& x) {
    const Tensor y = relu(normalize(x[0], x));
    return max_pool2d(y, 2) + avg_pool2d(y, 2);
  };
  check_same_bits_on_any_threads([&] { return value_and_gradients(chain, in); });
}
