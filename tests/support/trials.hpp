#pragma once

// For seeded property tests, and for comparing two ways to run one function.

#include <stepgrad/core.hpp>
#include <stepgrad/core/tensor/codes.hpp>

#include "support/fixture.hpp"

namespace stepgrad::testing {

/// From `low` to `high`, both included, drawn from the default generator.
inline int64_t pick(int64_t low, int64_t high) {
  return randint(low, high + 1, {}).item<int64_t>();
}

inline Tensor arranged_somehow(const Tensor& x) {
  return arranged(x, static_cast<Arrangement>(pick(0, 2)));
}

/// While it lives, codes and fusion are off.
struct Unfused {
  Unfused() { set_fusion_enabled(false); }
  Unfused(const Unfused&) = delete;
  Unfused& operator=(const Unfused&) = delete;
  ~Unfused() { set_fusion_enabled(true); }
};

using Function = FunctionRef<Tensor(const Inputs&)>;

/// An upstream gradient that depends on the shape alone.
inline Tensor upstream_for(const Tensor& y) {
  Generator generator(99);
  return randn(y.shape(), float32, generator).to(y.dtype());
}

/// The result, then the gradient of each input.
inline Inputs value_and_gradients(Function function, const Inputs& inputs) {
  Inputs leaves;
  for (const Tensor& x : inputs) leaves.push_back(x.detach().requires_grad_());
  const Tensor y = function(leaves);
  y.backward(upstream_for(y));
  Inputs results{y.detach()};
  for (const Tensor& x : leaves) results.push_back(x.grad().defined() ? x.grad() : zeros_like(x));
  return results;
}

/// Each tensor is within `tolerance` of the expected one, relative to that one's largest element.
inline void check_all_close(const Inputs& actual, const Inputs& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    INFO("tensor " << i);
    const double largest = expected[i].numel() > 0 ? max(abs(expected[i])).item() : 0;
    check_close(actual[i], expected[i], 0, tolerance * (1 + largest));
  }
}

inline void check_same_bits_on_any_threads(FunctionRef<Inputs()> run) {
  Inputs expected;
  with_threads(1, [&] { expected = run(); });
  for (const int threads : {2, 4})
    with_threads(threads, [&] { check_all_close(run(), expected, 0); });
}

}  // namespace stepgrad::testing
