#include <stepgrad/core.hpp>

#include "support/testing.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

TEST_CASE("a million-op chain runs backward and is freed") {
  const Tensor x = ones({1}).requires_grad_();
  Tensor y = x;
  for (int i = 0; i < 1'000'000; ++i) y = y + x;
  y.backward();
  y = {};
  CHECK(x.grad().item() == 1'000'001);
}
