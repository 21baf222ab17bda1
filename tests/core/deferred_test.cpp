// What is made a stretch, a slab or a block at a time equals what float64 makes all at once.
#include <stepgrad/core/fusion/among_zeros.hpp>
#include <stepgrad/core/tensor/deferred.hpp>

#include "support/trials.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

void check_against_float64(Function function, const Inputs& in, double tolerance = 2e-5) {
  Inputs doubles;
  for (const Tensor& x : in) doubles.push_back(x.to(float64));
  const Inputs expected = value_and_gradients(function, doubles);
  on_every_isa([&] { check_all_close(value_and_gradients(function, in), expected, tolerance); });
}

}  // namespace

TEST_CASE("large batches of small convolutions get their gradients slab by slab") {
  struct Case {
    Shape x, weight;
    ConvOptions options;
    bool transposed = false;
  };
  manual_seed(1);
  for (const Case& c : {Case{{37, 1, 21, 20}, {12, 1, 3, 3}, {.padding = 1}},
                        Case{{19, 16, 25, 22}, {16, 1, 3, 3}, {.padding = 1, .groups = 16}},
                        Case{{19, 17, 25, 22}, {17, 1, 3, 3}, {.stride = 2, .groups = 17}},
                        Case{{35, 24, 19, 18}, {10, 24, 1, 1}, {}},
                        Case{{21, 16, 23, 22}, {12, 8, 3, 2}, {.stride = 3, .groups = 2}},
                        Case{{23, 9, 300}, {9, 10, 3}, {.stride = 2, .padding = 1}, true}}) {
    INFO(to_string(c.x) << " by " << to_string(c.weight));
    const auto layer = [&](const Inputs& in) {
      const Tensor y = convolution(in[0], in[1], {}, c.options, c.transposed);
      const Tensor normalized = batch_norm(y, {}, {}, {}, {}, true);
      return y.dim() == 4 ? avg_pool2d(normalized, 2) : normalized;
    };
    const Inputs floats{randn(c.x), randn(c.weight)};
    const Inputs codes{from_codes({randint(0, 256, c.x, uint8), {0.01F}, {99}, {}}),
                       from_codes({randint(0, 256, c.weight, uint8), {0.02F}, {128}, {}})};
    for (const Inputs& in : {floats, codes}) check_against_float64(layer, in, 1e-4);
    check_same_bits_on_any_threads([&] { return value_and_gradients(layer, floats); });
  }
}

TEST_CASE("gradients of slices add up in any layout") {
  manual_seed(2);
  for (int trial = 0; trial < 40; ++trial) {
    const Tensor x = arranged_somehow(randn({pick(1, 40), pick(3, 9), pick(3, 50)}));
    const int64_t axis = pick(1, 2), length = pick(1, x.size(axis) - 2);
    check_against_float64(
        [&](const Inputs& in) {
          const auto part = [&](int64_t start) { return in[0].narrow(axis, start, length); };
          return part(0) * part(2) + part(1) + sum(in[0], axis, true) + relu(part(2));
        },
        {x});
  }
}

TEST_CASE("a long chain of deferred gradients does not nest") {
  const Tensor start = ones({1, 4}).requires_grad_();
  Tensor x = start;
  for (int i = 0; i < 30'000; ++i) x = x + x.narrow(1, 0, 1) * 0;
  sum(x).backward();
  check_equal(start.grad(), ones({1, 4}));
  CHECK_FALSE(recipe_of(start.grad()));
}

TEST_CASE("gradients of slices of slices, and of poolings of poolings, do not nest") {
  const bool pools = GENERATE(false, true);
  const Tensor start = ones({1, 1, 4}).requires_grad_();
  Tensor x = start;
  for (int i = 0; i < 50'000; ++i) x = pools ? avg_pool1d(x, 1) : x.narrow(2, 0, 4);
  sum(x).backward();
  check_equal(start.grad(), ones({1, 1, 4}));
}

TEST_CASE("stretches stay readable when something else makes the whole tensor") {
  const Tensor whole = among_zeros(tensor({1.0, 2.0}), {4}, {0}, 0, 1);
  const Stretches stretches(whole);
  whole.raw_data();
  const Tensor in_freed_memory = tensor({7.0, 7.0});
  std::vector<float> values(4);
  stretches.read(0, 4, values.data());
  CHECK(values == std::vector<float>{0, 1, 2, 0});
}

TEST_CASE("backward writes over no gradient that the caller holds") {
  const Tensor x = tensor({-1.0, 2.0}).requires_grad_();
  const Tensor given = ones({2});
  relu(x).backward(given);
  check_equal(given, ones({2}));
  const Tensor y = relu(x);
  y.retain_grad();
  sum(y * tensor({3.0, 4.0})).backward();
  check_equal(y.grad(), tensor({3.0, 4.0}));
}

TEST_CASE("attention by blocks equals its definition") {
  manual_seed(3);
  for (int trial = 0; trial < 40; ++trial) {
    const int64_t batch = pick(1, 2), heads = pick(1, 3), keys = pick(1, 70), width = pick(1, 20);
    const Inputs in{arranged_somehow(randn({batch, heads, pick(1, 70), width})),
                    arranged_somehow(randn({batch, heads, keys, width})),
                    arranged_somehow(randn({batch, heads, keys, pick(1, 40)}))};
    INFO(to_string(in[0].shape()) << " and " << to_string(in[2].shape()));
    check_against_float64(
        [&](const Inputs& x) {
          return scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = trial % 2 == 0});
        },
        in);
  }
}

TEST_CASE("backward keeps a sum of codes as its terms, whatever happens to them later") {
  manual_seed(4);
  const auto coded = [] {
    return from_codes({randint(0, 256, {64, 256}, uint8), {0.5F}, {128}, {}});
  };
  const int64_t before = memory_stats().bytes_in_use;
  Tensor a = coded();
  const Tensor factor = ones({}).requires_grad_();
  Tensor total = a + coded();
  const double expected = sum(total).item();
  const Tensor loss = sum(total * factor);
  a.zero_();
  a = total = Tensor();
  CHECK(memory_stats().bytes_in_use - before < int64_t{64} * 256 * 3);
  loss.backward();
  CHECK(factor.grad().item() == expected);
}
